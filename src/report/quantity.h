/* Numbers as people read them, whatever the host's locale. Not for hooks or signal handlers. */
#ifndef REPORT_QUANTITY_H
#define REPORT_QUANTITY_H

#include "base/arena.h"
#include "report/views.h"

/* To the nearest integer, held within the type; not a number gives 0. */
uint64_t round_to_u64(double value);

static inline uint64_t add_saturating(uint64_t a, uint64_t b)
{
    return a + b < a ? UINT64_MAX : a + b;
}

static inline uint64_t subtract_saturating(uint64_t a, uint64_t b)
{
    return a > b ? a - b : 0;
}

/* Rounds one term of a sum so that the rounded terms add up to the rounded sum.
 * `carry` starts at zero. */
uint64_t round_with_carry(double value, double *carry);

/* Such as "512 B", "1.50 MiB", "12.3 ms" or "42". */
const char *quantity_text(struct arena *arena, uint64_t value, enum unit unit);

/* Such as "12.3%". Only all of `whole` is "100%", and only none of it "0%". */
const char *share_text(struct arena *arena, uint64_t part, uint64_t whole);

#endif
