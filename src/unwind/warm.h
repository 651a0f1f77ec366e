/* The loop in which nearly all frames are walked, and its memory of earlier walks.
 *
 * Looking a rule up by its return address makes each frame wait for two loads in a row. But most of
 * a stack is as it was in the last walk, so the trail keeps a copy of the rule that was used at
 * each place on the stack, with a link to the one used next. The processor runs ahead along the
 * links while the return addresses are still being compared. The trail is only ever a guess at
 * which rule comes next: every return address is read from the stack.
 * Safe in hooks and signal handlers. */
#ifndef UNWIND_WARM_H
#define UNWIND_WARM_H

#include "unwind/rule.h"

enum { TRAIL_STEPS = 2048 }; /* a stack of up to 32 KB never competes with itself */

struct trail_step {
    uint64_t key; /* as in the rule cache */
    frame_t frame;
    int32_t cfa_offset;
    int32_t return_offset;
    int16_t fp_distance;
    uint8_t kind;
    uint8_t flags;
    uint16_t next;   /* in bytes from the start of the trail */
    bool is_unusual; /* hidden, or not RULE_FROM_SP */
};

struct walker;

/* Walks on while the rules are cached and simple and the frames lie on the thread's own stack.
 * Returns true if that ends the walk. */
bool warm_walk(struct walker *walker);

/* The same from the start of a walk, which is noted in `walker->last` if that ends it. */
bool warm_walk_remembered(struct walker *walker);

#endif
