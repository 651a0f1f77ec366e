/* What cpu and wall share: keeping the roster (event/timer/timer_roster.h) in step with the
 * program's threads and signal handlers.
 *
 * cpu has no thread of its own, so it learns of a thread that no hook announced only when it gets
 * to run: at a join, a scan for libraries, a report, or a tick of another thread. Each function
 * does nothing unless timers run in this very process. Safe in hooks and signal handlers. */
#ifndef EVENT_TIMER_H
#define EVENT_TIMER_H

#include "event/timer/timer_roster.h"
#include "hook/hooks.h"

/* Constant while timers run. */
struct timer_settings {
    uint64_t period_ns;        /* of the CPU timers */
    uint64_t wall_interval_ns; /* or 0 */
    bool records_cpu;
    int named_signal; /* or 0 */
};

extern INTERNAL struct timer_settings timer_settings;
extern struct hook_family timer_hooks;

/* The calling thread has begun. Its end is noticed too. Not for signal handlers. */
void timers_welcome(enum thread_role role, uintptr_t routine);

/* The calling thread must get no more signals. */
void timers_spare(void);

/* The program is about to set the action of `signal`, or to read it from a descriptor. */
void timers_yield_signal(int signal);

/* Looks for threads that came or went unannounced, and for a handler that replaced ours. */
void timers_look_around(void);

/* From a tick. Now and then it checks that the samples explain the process's CPU time. */
void timers_patrol(void);

/* Whether the calling thread held its signal back for a fork, which is then what used the time. */
bool timers_are_held_for_fork(void);

/* Whether a handler fits on an alternate signal stack of this size. */
bool timers_fit_stack(size_t size);

void timer_hooks_after_fork_in_child(void);

#endif
