#include "unwind/infer.h"

#include "cpu_frame.h"

enum {
    WORD = sizeof(uintptr_t),
    PUSHED_BY_CALL = CPU_HAS_LINK_REGISTER ? 0 : WORD,
    STACK_ALIGNMENT = 16,
    /* Together they keep a search that finds nothing to a few milliseconds. */
    FARTHEST_FUNCTION_START = 4096,
    MOST_SEARCH_STEPS = 1 << 15,
};

/* Where a frame's parts are, all counted from the register that `base` names. */
struct layout {
    enum value_origin base;
    int64_t cfa;
    int64_t return_slot;
    int64_t fp_slot;
    bool saves_return;
    bool saves_fp;
};

static bool make_rule(const struct layout *layout, struct rule *rule)
{
    int64_t fp_distance = layout->saves_fp ? layout->fp_slot - layout->return_slot : 0;
    if (layout->cfa < 0 || layout->cfa > INT32_MAX || fp_distance != (int16_t)fp_distance ||
        (layout->saves_return && (layout->return_slot < 0 || layout->return_slot >= layout->cfa)) ||
        (layout->saves_fp && (layout->fp_slot < 0 || fp_distance == 0)) ||
        (!layout->saves_return && layout->base != VALUE_FIRST_SP))
        return false;
    rule->kind = !layout->saves_return            ? RULE_LINK
                 : layout->base == VALUE_FIRST_SP ? RULE_FROM_SP
                                                  : RULE_FROM_FP;
    rule->cfa_offset = (int32_t)layout->cfa;
    rule->return_offset = (int32_t)layout->return_slot;
    rule->fp_distance = (int16_t)fp_distance;
    return true;
}

static bool rule_from_return(const struct code_path *path, struct rule *rule)
{
    struct value link = path->link;
    if (!CPU_HAS_LINK_REGISTER)
        link = (struct value){path->sp.offset, path->sp.origin, .is_loaded = true};
    struct layout layout = {
        .base = path->sp.origin,
        .cfa = (int64_t)path->sp.offset + PUSHED_BY_CALL,
        .return_slot = link.offset,
        .fp_slot = path->fp.offset,
        .saves_return = link.is_loaded,
        .saves_fp = path->fp.is_loaded,
    };
    /* With no frame at one of its calls, the path has run past a call that never returns. */
    bool left_function =
        path->call_sp.origin == layout.base && path->call_sp.offset + PUSHED_BY_CALL >= layout.cfa;
    return value_is_address(path->sp) && !left_function &&
           link.origin == (link.is_loaded ? layout.base : VALUE_FIRST_LINK) &&
           (layout.saves_fp ? path->fp.origin == layout.base
                            : value_is(path->fp, VALUE_FIRST_FP, 0)) &&
           make_rule(&layout, rule);
}

/* A computed jump right after the frame was taken down is a tail call, not a switch. */
static bool leaves_function(const struct instruction *instruction, bool just_popped)
{
    return instruction->flow == FLOW_RETURN || instruction->flow == FLOW_TAIL_CALL ||
           (instruction->flow == FLOW_COMPUTED_JUMP && just_popped);
}

bool infer_from_epilogue(struct path_explorer *explorer, struct memory *code, uintptr_t pc,
                         bool interrupted, struct rule *rule)
{
    struct code_path path = code_path_at(pc);
    if (!interrupted)
        code_path_apply(&path, &(struct instruction){.flow = FLOW_CALL});
    explorer_start(explorer, code, &path);
    for (bool just_popped = false; explorer_next(explorer);) {
        const struct instruction *instruction = &explorer->instruction;
        if (leaves_function(instruction, just_popped)) {
            path = explorer->path;
            code_path_apply(&path, instruction);
            if (rule_from_return(&path, rule))
                return true;
        }
        just_popped = instruction->flow == FLOW_NEXT && instruction->sp_change > 0;
    }
    return false;
}

/* `path` began at the function's first instruction. */
static bool rule_from_entry(const struct code_path *path, struct rule *rule)
{
    bool fp_is_base = path->fp_home.origin == VALUE_FIRST_SP &&
                      value_is(path->fp, VALUE_FIRST_SP, path->fp_home.offset) &&
                      (!CPU_HAS_LINK_REGISTER || path->sp.origin != VALUE_FIRST_SP);
    struct value base = fp_is_base ? path->fp : path->sp;
    /* A slot below the base has been popped again. */
    struct layout layout = {
        .base = fp_is_base ? VALUE_FIRST_FP : VALUE_FIRST_SP,
        .cfa = PUSHED_BY_CALL - (int64_t)base.offset,
        .return_slot = (int64_t)path->link_home.offset - base.offset,
        .fp_slot = (int64_t)path->fp_home.offset - base.offset,
        .saves_return = !CPU_HAS_LINK_REGISTER || (path->link_home.origin == VALUE_FIRST_SP &&
                                                   path->link_home.offset >= base.offset),
        .saves_fp = path->fp_home.origin == VALUE_FIRST_SP && path->fp_home.offset >= base.offset,
    };
    return base.origin == VALUE_FIRST_SP &&
           (layout.saves_return || path->link.origin == VALUE_FIRST_LINK) &&
           make_rule(&layout, rule);
}

/* Whether a function could make a call in this state. */
static bool is_ready_to_call(const struct code_path *path)
{
    if (CPU_HAS_LINK_REGISTER)
        return path->link_home.origin == VALUE_FIRST_SP;
    if (path->sp.origin != VALUE_FIRST_SP)
        return path->fp_home.origin == VALUE_FIRST_SP;
    return (path->sp.offset - PUSHED_BY_CALL) % STACK_ALIGNMENT == 0;
}

/* Leaves the state at `pc` in the explorer. Paths that no function could take are not followed. */
static bool follow_to(struct path_explorer *explorer, struct memory *code, uintptr_t start,
                      uintptr_t pc)
{
    struct code_path path = code_path_at(start);
    explorer_start(explorer, code, &path);
    while (explorer_next(explorer)) {
        const struct code_path *at = &explorer->path;
        if (at->sp.origin == VALUE_FIRST_FP ||
            (at->sp.origin == VALUE_FIRST_SP && at->sp.offset > 0))
            return false;
        if (at->pc == pc)
            return true;
        if (explorer->instruction.flow == FLOW_CALL && !is_ready_to_call(at))
            explorer_abandon_path(explorer);
    }
    return false;
}

/* Tells a function's start from the start of a block in its middle, by the next call. */
static bool frame_is_whole(struct path_explorer *explorer, struct code_path path)
{
    explorer_start(explorer, explorer->code, &path);
    while (explorer_next(explorer)) {
        if (explorer->instruction.flow == FLOW_CALL)
            return is_ready_to_call(&explorer->path);
        if (explorer->instruction.flow == FLOW_RETURN)
            return value_is(explorer->path.sp, VALUE_FIRST_SP, 0);
    }
    return true;
}

static bool follows_end_of_flow(struct memory *code, uintptr_t address)
{
    for (size_t size = CPU_INSTRUCTION_ALIGNMENT; size <= CPU_LONGEST_FLOW_INSTRUCTION;
         size += CPU_INSTRUCTION_ALIGNMENT) {
        struct instruction before;
        if (instruction_decode(code, address - size, &before) && before.size == size &&
            before.flow != FLOW_NEXT && before.flow != FLOW_BRANCH)
            return true;
    }
    return false;
}

static bool infer_from_prologue(struct path_explorer *explorer, struct memory *code, uintptr_t pc,
                                bool interrupted, struct rule *rule)
{
    int64_t steps_left = MOST_SEARCH_STEPS;
    for (uintptr_t start = interrupted ? pc : pc - CPU_INSTRUCTION_ALIGNMENT;
         pc - start < FARTHEST_FUNCTION_START && steps_left > 0;
         start -= CPU_INSTRUCTION_ALIGNMENT) {
        if (!follows_end_of_flow(code, start))
            continue;
        bool arrived = follow_to(explorer, code, start, pc);
        steps_left -= explorer->steps;
        struct code_path path = explorer->path;
        bool has_frame = !value_is(path.sp, VALUE_FIRST_SP, 0);
        if (arrived &&
            (interrupted ? frame_is_whole(explorer, path) : has_frame && is_ready_to_call(&path)) &&
            rule_from_entry(&path, rule))
            return true;
    }
    return false;
}

bool infer_rule(struct path_explorer *explorer, struct memory *code, uintptr_t pc, bool interrupted,
                struct rule *rule)
{
    return infer_from_epilogue(explorer, code, pc, interrupted, rule) ||
           infer_from_prologue(explorer, code, pc, interrupted, rule);
}

bool infer_fp_height(struct path_explorer *explorer, struct memory *code, uintptr_t start,
                     uintptr_t pc, uintptr_t *height)
{
    const struct code_path *path = &explorer->path;
    if (!follow_to(explorer, code, start, pc))
        return false;
    *height = (uintptr_t)((int64_t)path->fp.offset - path->sp.offset);
    return path->sp.origin == VALUE_FIRST_SP && path->fp.origin == VALUE_FIRST_SP &&
           !path->fp.is_loaded && path->fp.offset >= path->sp.offset;
}

bool infer_call_before(struct memory *code, uintptr_t return_address, uintptr_t *target)
{
    static const uint8_t sizes[] = {CPU_CALL_SIZES};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        struct instruction call;
        if (instruction_decode(code, return_address - sizes[i], &call) && call.size == sizes[i] &&
            call.flow == FLOW_CALL) {
            *target = call.target;
            return true;
        }
    }
    return false;
}
