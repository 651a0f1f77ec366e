#include "event/timer/wall_rounds.h"

#include "base/hash.h"

static _Atomic uint64_t timetable;

void wall_draw_timetable(uint64_t seed)
{
    timetable = hash_seed(seed);
}

static uint64_t time_of_round(uint64_t interval_ns, uint64_t round)
{
    return round * interval_ns + hash_word(timetable, round) % interval_ns;
}

static uint64_t rounds_due(uint64_t interval_ns, uint64_t now_ns)
{
    uint64_t current = now_ns / interval_ns;
    return current + (time_of_round(interval_ns, current) <= now_ns);
}

uint64_t wall_next_round_ns(uint64_t interval_ns, uint64_t now_ns)
{
    return time_of_round(interval_ns, rounds_due(interval_ns, now_ns));
}

static uint64_t rounds_after(uint64_t round, uint64_t due)
{
    return due - min_u64(due, round);
}

uint64_t wall_rounds_unclaimed(const struct timed_thread *thread, uint64_t interval_ns,
                               uint64_t now_ns)
{
    uint64_t joined = rounds_due(interval_ns, thread->joined_ns);
    return rounds_after(max_u64(joined, thread->wall_rounds_claimed),
                        rounds_due(interval_ns, now_ns));
}

uint64_t wall_claim_rounds(struct timed_thread *thread, uint64_t interval_ns, uint64_t now_ns)
{
    uint64_t due = rounds_due(interval_ns, now_ns);
    return min_u64(raise_count(&thread->wall_rounds_claimed, due),
                   rounds_after(rounds_due(interval_ns, thread->joined_ns), due));
}
