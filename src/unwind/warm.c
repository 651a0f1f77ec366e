#include "unwind/walker.h"

enum { STACK_GRAIN = 16 }; /* the stack pointer's alignment at a call */

static struct trail_step *step_at(struct walker *walker, size_t offset)
{
    return (struct trail_step *)((uint8_t *)walker->trail + offset);
}

/* Returns the step for `pc`, and links `previous` to it. NULL if the cache has no simple rule. */
ALWAYS_INLINE struct trail_step *mend_trail(struct walker *walker, struct trail_step *previous,
                                            uintptr_t pc, uintptr_t sp)
{
    size_t offset = sp / STACK_GRAIN % TRAIL_STEPS * sizeof(struct trail_step);
    struct trail_step *step = step_at(walker, offset);
    uint64_t key = pc + walker->cache.salt;
    previous->next = (uint16_t)offset;
    if (step->key == key)
        return step;
    struct rule rule;
    if ((pc & INTERRUPTED_KEY) || !rule_cache_find(walker->cache, pc, &rule) ||
        (rule.kind > RULE_FROM_FP && rule.kind != RULE_ROOT) ||
        (rule.flags & (RULE_INFERRED | RULE_CLAIMED)))
        return NULL;
    step->key = key;
    step->frame = rule.frame;
    step->cfa_offset = rule.cfa_offset;
    step->return_offset = rule.return_offset;
    step->fp_distance = rule.fp_distance;
    step->kind = rule.kind;
    step->flags = rule.flags;
    step->is_unusual = rule.kind != RULE_FROM_SP || (rule.flags & RULE_HIDDEN);
    /* A right guess at once saves a mispredicted branch on each new frame. */
    step->next = (uint16_t)((sp + (uintptr_t)rule.cfa_offset) / STACK_GRAIN % TRAIL_STEPS *
                            sizeof(struct trail_step));
    return step;
}

/* What a walk notes beside its frames. Each kind gets a loop of its own from the compiler. */
enum notes { NOTES_NONE, NOTES_STACK_POINTERS, NOTES_WORDS };

/* The part of a walk that the loop keeps in registers. */
struct position {
    uintptr_t pc;
    uintptr_t sp;
    uintptr_t fp;
    frame_t *out;
    uint8_t common_flags; /* of the frames shown since the first mark */
    /* For NOTES_WORDS. */
    struct stack_word *word;
    uintptr_t fp_slot; /* where `fp` was read; 0 while it is still the register */
    bool is_repeatable;
};

ALWAYS_INLINE void note_word(struct walker *walker, struct position *at, uintptr_t address)
{
    if (address && at->word != walker->last.words + REPEAT_WORDS)
        *at->word++ = (struct stack_word){address, load_trusted_word(address)};
    else
        at->is_repeatable = false;
}

ALWAYS_INLINE void show(const struct walk *walk, struct position *at, const struct trail_step *step,
                        enum notes notes)
{
    if (notes == NOTES_STACK_POINTERS)
        walk->stack_pointers[at->out - walk->frames] = at->sp;
    *at->out++ = step->frame;
    at->common_flags &= step->flags;
}

ALWAYS_INLINE void leave_frame(struct walker *walker, struct position *at,
                               const struct trail_step *step, uintptr_t base, enum notes notes)
{
    uintptr_t slot = base + (uintptr_t)step->return_offset;
    uintptr_t saved_fp = load_trusted_word(slot + (uintptr_t)step->fp_distance);
    if (notes == NOTES_WORDS) {
        note_word(walker, at, slot);
        at->fp_slot = step->fp_distance ? slot + (uintptr_t)step->fp_distance : at->fp_slot;
    }
    at->pc = cpu_strip_return_address(load_trusted_word(slot));
    at->fp = step->fp_distance ? saved_fp : at->fp;
    at->sp = base + (uintptr_t)step->cfa_offset;
}

/* The function that starts a walk has a frame of fixed size, so its `sp` settles its `fp`. */
ALWAYS_INLINE bool is_own_frame(const struct walker *walker, const struct position *at)
{
    return at->sp == walker->registers.value[CPU_SP];
}

/* False for a mark that is not the hook's own, which is left to walk.c. */
ALWAYS_INLINE bool pass_own_mark(struct walker *walker, struct position *at)
{
    struct walk *walk = walker->walk;
    if (!walker->from_hook || walk->met_mark || walker->is_cut)
        return false;
    walk->met_mark = true;
    walker->may_be_nested = true;
    at->out = walk->frames;
    at->common_flags = RULE_IN_ALLOCATOR;
    return true;
}

/* A rule's slots lie between its base and its CFA, so checking those two makes the loads safe. */
ALWAYS_INLINE bool follow_trail(struct walker *walker, struct position *at, enum notes notes)
{
    const struct walk *walk = walker->walk;
    const frame_t *full = walk->frames + walk->capacity;
    const uintptr_t top = walker->stack.trusted.end;
    const uint64_t salt = walker->cache.salt;
    for (struct trail_step *step = &walker->trail_head; at->out != full;) {
        struct trail_step *guess = step_at(walker, step->next);
        if (LIKELY(guess->key == at->pc + salt))
            step = guess;
        else if (!(step = mend_trail(walker, step, at->pc, at->sp)))
            break;
        if (LIKELY(!step->is_unusual)) {
            if (UNLIKELY(at->sp + (uintptr_t)step->cfa_offset > top))
                break;
            show(walk, at, step, notes);
            leave_frame(walker, at, step, at->sp, notes);
            continue;
        }
        uintptr_t base = step->kind == RULE_FROM_FP ? at->fp : at->sp;
        if (UNLIKELY(base < at->sp || base > top || base + (uintptr_t)step->cfa_offset > top))
            break;
        if (!(step->flags & RULE_HIDDEN))
            show(walk, at, step, notes);
        else if ((step->flags & RULE_MARKED) && !pass_own_mark(walker, at))
            break;
        if (step->kind == RULE_ROOT)
            return true;
        if (notes == NOTES_WORDS && step->kind == RULE_FROM_FP && !is_own_frame(walker, at))
            note_word(walker, at, at->fp_slot);
        leave_frame(walker, at, step, base, notes);
    }
    return false;
}

ALWAYS_INLINE bool walk_from_registers(struct walker *walker, enum notes notes)
{
    struct walk *walk = walker->walk;
    struct registers *registers = &walker->registers;
    struct position at = {
        .pc = registers->pc,
        .sp = registers->value[CPU_SP],
        .fp = registers->value[CPU_FP],
        .out = walk->frames + walk->count,
        .common_flags = RULE_IN_ALLOCATOR,
        .word = walker->last.words,
        .is_repeatable = true,
    };
    bool ended = follow_trail(walker, &at, notes);
    walk->count = (uint32_t)(at.out - walk->frames);
    if (notes == NOTES_WORDS && ended && at.is_repeatable && walk->met_mark) {
        walker->last.frame_count = walk->count;
        walker->last.word_count = (uint32_t)(at.word - walker->last.words);
    }
    if (ended)
        return true;
    walker->may_be_nested &= at.common_flags != 0;
    if (at.sp != registers->value[CPU_SP])
        registers->known = REGISTER_BIT(CPU_SP) | REGISTER_BIT(CPU_FP);
    registers->pc = at.pc;
    registers->value[CPU_SP] = at.sp;
    registers->value[CPU_FP] = at.fp;
    return false;
}

static NOINLINE bool walk_noting_stack_pointers(struct walker *walker)
{
    return walk_from_registers(walker, NOTES_STACK_POINTERS);
}

ALWAYS_INLINE bool can_start(const struct walker *walker)
{
    const struct registers *registers = &walker->registers;
    return !registers->interrupted && register_is_known(registers, CPU_FP) &&
           range_holds(walker->stack.trusted, registers->value[CPU_SP], 1);
}

bool warm_walk(struct walker *walker)
{
    if (!can_start(walker))
        return false;
    return walker->walk->stack_pointers ? walk_noting_stack_pointers(walker)
                                        : walk_from_registers(walker, NOTES_NONE);
}

bool warm_walk_remembered(struct walker *walker)
{
    return can_start(walker) && walk_from_registers(walker, NOTES_WORDS);
}
