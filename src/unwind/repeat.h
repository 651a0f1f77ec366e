/* Recognises a stack that has not changed since the last walk, as in a loop that allocates.
 *
 * A walk is a function of where it starts and of the stack words that it uses. If all of those are
 * as they were, so is its result, and comparing them takes a sixth of the work of following rules.
 * Safe in hooks and signal handlers. */
#ifndef UNWIND_REPEAT_H
#define UNWIND_REPEAT_H

#include "unwind/memory/memory.h"

enum { REPEAT_WORDS = 256 };

struct stack_word {
    uintptr_t address;
    uintptr_t value;
};

struct walk_start {
    uintptr_t sp;
    uintptr_t stack_end;
    uint64_t salt; /* of the rule cache */
    uint32_t capacity;
};

struct last_walk {
    struct walk_start start;
    uint32_t frame_count;
    uint32_t word_count; /* 0 if the last walk cannot be repeated */
    struct stack_word words[REPEAT_WORDS];
};

/* The words lie between the start's `sp` and `stack_end`, so they can be read if those are equal.
 */
static inline bool walk_repeats(const struct last_walk *last, struct walk_start start)
{
    if (last->word_count == 0 || last->start.sp != start.sp ||
        last->start.stack_end != start.stack_end || last->start.salt != start.salt ||
        last->start.capacity != start.capacity)
        return false;
    uintptr_t difference = 0;
#pragma GCC unroll 4
    for (uint32_t i = 0; i < last->word_count; i++)
        difference |= load_trusted_word(last->words[i].address) ^ last->words[i].value;
    return difference == 0;
}

#endif
