/* Samples calls that are timed anyway, each by a throw of its own.
 *
 * A call that is charged `charge` units is sampled with probability min(1, charge / mean), and then
 * stands for the inverse of that many calls. So whatever is measured of it is estimated without
 * bias, and nothing is carried from call to call that a signal handler or a restart could disturb.
 * Safe in hooks and signal handlers. */
#ifndef EVENT_CALL_SAMPLER_H
#define EVENT_CALL_SAMPLER_H

#include "base/hash.h"

/* The state of the thread's random numbers; 0 has it seeded. */
extern INTERNAL THREAD_LOCAL uint64_t call_random_state;

uint64_t call_random_seed(void);

/* Uniform in [0, limit); 0 for a limit of 0. */
static inline uint64_t call_random_below(uint64_t limit)
{
    uint64_t state = LIKELY(call_random_state) ? call_random_state : call_random_seed();
    call_random_state = state + 0x9e3779b97f4a7c15;
    return (uint64_t)((__uint128_t)hash_seed(hash_seed(state)) * limit >> 64);
}

/* Both add one to the charge, so that a call that measured 0 has a chance too. */
static inline bool call_is_sampled(uint64_t charge, uint64_t mean)
{
    return call_random_below(mean) <= charge;
}

static inline double call_chance(uint64_t charge, uint64_t mean)
{
    return charge >= mean ? 1 : (double)(charge + 1) / (double)mean;
}

/* That at least one of two throws samples the call. */
static inline double call_chance_of_either(double first, double second)
{
    return first + (1 - first) * second;
}

#endif
