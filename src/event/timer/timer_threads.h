/* Gives each thread a place on the roster (event/timer/timer_roster.h) and a CPU timer, on a signal
 * that the program leaves free.
 *
 * A thread's time is settled before it is dismissed or its timer is made anew. Safe in hooks and
 * signal handlers, unless a function says otherwise. */
#ifndef EVENT_TIMER_THREADS_H
#define EVENT_TIMER_THREADS_H

#include "event/timer/timer_roster.h"

/* Whether a handler fits on an alternate signal stack of this size. */
bool timers_fit_stack(size_t size);

/* Before a start, so that the ends of threads are noticed. Not for hooks or signal handlers. */
void timers_prepare_farewells(void);

/* These take the roster's lock, and do nothing unless timers run in this very process. */

/* `lock` is roster_lock or roster_try_lock. If the result is true, the caller has the lock. */
bool timers_lock_if_running(bool (*lock)(void));

/* The calling thread has begun. Its end is noticed too. Not for signal handlers. */
void timers_welcome(enum thread_role role, uintptr_t routine);

/* The calling thread must get no more signals. */
void timers_spare(void);

/* Gives the calling thread a new timer, unless another thread has the lock. */
void timers_try_to_renew(void);

/* The program is about to set the action of `signal`, or to read it from a descriptor. */
void timers_yield_signal(int signal);

/* For these the caller holds the lock, or is the only thread of a forked child. */

void timers_set_running(bool runs);

/* Both record a trouble if no signal is free. */
void timers_take_signal(void);
void timers_move_to_other_signal(void);

/* NULL if the thread is gone, or there is no room. */
struct timed_thread *timers_enrol(pid_t tid, enum thread_role role);
void timers_enrol_if_new(pid_t tid);
void timers_arm(struct timed_thread *thread);

/* For the thread that starts the profile, enrolled as spared until that work is done. If `attach`
 * has borrowed it from a blocked call, its first signal is put off: one that is pending when it
 * goes back there would make that call fail with EINTR. */
void timers_arm_starter(enum thread_role role, bool is_borrowed);
void timers_dismiss(struct timed_thread *thread);

/* Without a stack. */
void timers_record_wall_ticks_owed(struct timed_thread *thread);
/* Likewise the rounds that wall's thread is late for, if they are more than `allowed`. */
void timers_record_missed_rounds(struct timed_thread *thread, uint64_t allowed);

#endif
