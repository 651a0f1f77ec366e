#include "unwind/trail.h"

#include <stdatomic.h>

/* After a fork, another thread may inherit the trail at any point of a change. So it belongs to no
 * stack meanwhile. */
static inline void set_stack_end(struct trail *trail, uintptr_t stack_end)
{
    atomic_signal_fence(memory_order_seq_cst);
    trail->stack_end = stack_end;
    atomic_signal_fence(memory_order_seq_cst);
}

void trail_clear(struct trail *trail, uintptr_t stack_end, uint64_t salt)
{
    set_stack_end(trail, 0);
    trail->words[0] = (struct trail_word){.address = (uintptr_t)&trail->words[0].pc, .value = 1};
    trail->last_word = 0;
    trail->salt = salt;
    set_stack_end(trail, stack_end);
}

/* Puts `count` frames, leaf first, inside those that are there. */
static void add_frames(struct trail *trail, size_t depth, const frame_t *frames, size_t count)
{
    frame_t *place = &trail->frames[TRAIL_WORDS - depth];
    uint64_t *hash = &trail->hashes[depth + 1];
    frame_t caller = *place;
    uint64_t above_caller = hash[-1];
    uint64_t with_caller = hash[0];
    while (count > 0) {
        frame_t frame = frames[--count];
        uint64_t with_frame = frames_hash_pair(above_caller, caller, frame);
        *--place = caller = frame;
        above_caller = with_caller;
        *++hash = with_caller = with_frame;
    }
}

struct trail_junction trail_restart(struct trail *trail, frame_t root)
{
    trail_clear(trail, trail->stack_end, trail->salt);
    add_frames(trail, 0, &root, 1);
    return (struct trail_junction){.word = trail->words, .depth = 1};
}

static inline void add_word(struct trail_junction *at, uintptr_t address, uintptr_t pc)
{
    *++at->word = (struct trail_word){address, load_trusted_word(address), pc, at->depth};
}

uint32_t trail_extend(struct trail *trail, struct trail_junction at, const struct trail_step *step,
                      const frame_t *frames)
{
    uintptr_t stack_end = trail->stack_end;
    set_stack_end(trail, 0);
    uint32_t kept = at.depth;
    while (step != trail->steps) {
        step--;
        if (UNLIKELY(at.needs_fp) && step->fp_distance != 0) {
            add_word(&at, step->return_slot + (uintptr_t)step->fp_distance, 0);
            at.needs_fp = false;
        }
        at.depth += !(step->flags & RULE_HIDDEN);
        /* A frame's own use of the frame pointer shows in its slot; a caller's would not. */
        add_word(&at, step->return_slot, at.needs_fp ? 0 : step->pc);
        *trail_guess(trail, step->return_slot) = (uint16_t)(at.word - trail->words);
        at.needs_fp |= step->kind == RULE_FROM_FP;
    }
    trail->last_word = (uint32_t)(at.word - trail->words);
    add_frames(trail, kept, frames, at.depth - kept);
    set_stack_end(trail, stack_end);
    return at.depth;
}
