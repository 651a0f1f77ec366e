/* The timetable of wall's rounds: one in each interval of the monotonic clock, at a random moment,
 * so that they cannot fall into step with the program.
 *
 * Each round that falls into a thread's life is one tick of it, and is claimed once: by the look
 * that comes next, however late, or else without a stack. Safe in hooks and signal handlers. */
#ifndef EVENT_WALL_ROUNDS_H
#define EVENT_WALL_ROUNDS_H

#include "event/timer/timer_roster.h"

/* For each profile anew, or the processes of a server would all make their rounds at once. */
void wall_draw_timetable(uint64_t seed);

uint64_t wall_next_round_ns(uint64_t interval_ns, uint64_t now_ns);

uint64_t wall_rounds_unclaimed(const struct timed_thread *thread, uint64_t interval_ns,
                               uint64_t now_ns);

/* Returns how many there were. Without the lock, check that the entry has kept its thread. */
uint64_t wall_claim_rounds(struct timed_thread *thread, uint64_t interval_ns, uint64_t now_ns);

#endif
