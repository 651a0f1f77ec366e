/* Finds what no hook announced: threads that came or went, and a handler that replaced ours.
 *
 * cpu has no thread of its own, so it learns of those only when it gets to run: at a join, a scan
 * for libraries, a report, or a tick of another thread. Looking around and patrolling are chores:
 * they are skipped once they have used their share of a CPU, and do nothing unless timers run in
 * this very process. Safe in hooks and signal handlers. */
#ifndef EVENT_TIMER_PATROL_H
#define EVENT_TIMER_PATROL_H

#include "event/timer/cpu.h"

/* Looks for threads that came or went unannounced, and for a handler that replaced ours. */
void timers_look_around(void);

/* From a tick. Now and then it checks that the samples explain the process's CPU time. */
void timers_patrol(void);

/* For these the caller holds the roster's lock. */

/* Settles every thread's time, and brings the roster in step with the process. */
void timers_audit(struct cpu_grace grace);

/* Forgets what the chores of an earlier profile cost. */
void timers_reset_chores(void);

#endif
