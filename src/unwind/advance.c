/* One step of a walk, of any kind: chooses the way to the caller, and checks where it leads. */
#include "unwind/walker.h"

/* Makes an interrupted pc a different key from the same address as a return address. */
#define INTERRUPTED_KEY (UINT64_C(1) << 63)

enum { MOST_STACK_SWITCHES = 64, LEAST_STACK_DISTANCE = 4096 };

void walker_find_rule(struct walker *walker, uintptr_t pc, bool interrupted, struct rule *rule)
{
    if (pc & INTERRUPTED_KEY) {
        *rule = (struct rule){.kind = RULE_NOT_CODE};
        return;
    }
    uintptr_t key = interrupted ? pc | INTERRUPTED_KEY : pc;
    if (rule_cache_find(walker->cache, key, rule))
        return;
    derive_rule(&walker->deriver, pc, interrupted, rule);
    if (rule->kind != RULE_NOT_CODE) /* code may yet be generated there */
        rule_cache_store(walker->cache, key, rule);
}

static enum step_result step_by_table(struct walker *walker, const struct registers *callee)
{
    struct deriver *deriver = &walker->deriver;
    if (!derive_row(deriver, instruction_address(callee->pc, callee->interrupted)))
        return STEP_MALFORMED;
    return step_by_row(callee, &walker->caller, &deriver->table, &deriver->memory, &walker->stack);
}

/* Rules follow only the stack and frame pointers. For the rare frame that is found through
 * another register, this goes over the frames since the anchor again, by their whole rows. */
static bool replay_from_anchor(struct walker *walker)
{
    struct registers *anchor = &walker->anchor;
    const struct registers *goal = &walker->registers;
    while (anchor->pc != goal->pc || anchor->value[CPU_SP] != goal->value[CPU_SP]) {
        if (step_by_table(walker, anchor) != STEP_DONE ||
            (walker->caller.value[CPU_SP] <= anchor->value[CPU_SP] && !anchor->interrupted) ||
            walker->caller.interrupted)
            return false;
        *anchor = walker->caller;
    }
    walker->registers = *anchor;
    return true;
}

static enum step_result step_exactly(struct walker *walker, const struct rule *rule)
{
    if (rule->kind != RULE_GENERAL) {
        walker->caller = walker->registers;
        return step_by_rule(&walker->caller, rule, &walker->stack);
    }
    enum step_result result = step_by_table(walker, &walker->registers);
    if (result == STEP_NEEDS_REGISTER && replay_from_anchor(walker))
        result = step_by_table(walker, &walker->registers);
    return result;
}

static bool step_by_frame_record(struct walker *walker)
{
    const struct registers *registers = &walker->registers;
    uintptr_t fp = registers->value[CPU_FP];
    walker->caller = *registers;
    if (fp % sizeof fp != 0 || fp < registers->value[CPU_SP] ||
        step_by_rule(&walker->caller, &FRAME_RECORD_RULE, &walker->stack) != STEP_DONE)
        return false;
    struct rule rule;
    walker_find_rule(walker, walker->caller.pc, false, &rule);
    return rule.kind != RULE_NOT_CODE;
}

/* Callers lie higher up, so that every walk ends, unless they are on another stack. */
static bool makes_progress(struct walker *walker)
{
    uintptr_t from = walker->registers.value[CPU_SP];
    uintptr_t to = walker->caller.value[CPU_SP];
    if (to > from || (to == from && walker->registers.interrupted && !walker->caller.interrupted))
        return true;
    return (walker->caller.interrupted || from - to >= LEAST_STACK_DISTANCE ||
            walker->registers.interrupted) &&
           walker->stack_switches++ < MOST_STACK_SWITCHES;
}

static bool find_caller(struct walker *walker, const struct rule *rule)
{
    switch (rule->kind) {
    case RULE_ROOT:
        return walker_stop(walker, WALK_END_ROOT);
    case RULE_MALFORMED:
        return walker_stop(walker, WALK_END_BAD_UNWIND_INFO);
    case RULE_URETPROBE:
        return step_by_frame_record(walker) || walker_stop(walker, WALK_END_URETPROBE);
    case RULE_UNDESCRIBED:
    case RULE_GENERATED:
        return (!(rule->flags & RULE_IN_AGENT) && step_by_frame_record(walker)) ||
               walker_stop(walker, WALK_END_NO_UNWIND_INFO);
    default:
        break;
    }
    switch (step_exactly(walker, rule)) {
    case STEP_DONE:
        return true;
    case STEP_UNREADABLE:
        return walker_stop(walker, WALK_END_UNREADABLE);
    case STEP_NEEDS_REGISTER:
        return walker_stop(walker, WALK_END_LOST_REGISTER);
    default:
        return walker_stop(walker, WALK_END_BAD_UNWIND_INFO);
    }
}

bool walker_advance(struct walker *walker, const struct rule *rule)
{
    if (!find_caller(walker, rule))
        return false;
    if (!makes_progress(walker))
        return walker_stop(walker, WALK_END_BAD_FRAME);
    walker->registers = walker->caller;
    if (walker->caller.interrupted || rule->kind > RULE_GENERAL)
        walker->anchor = walker->caller;
    return true;
}
