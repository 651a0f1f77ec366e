#include "unwind/infer/code_path.h"

#include "cpu_frame.h"

enum { MOST_STEPS = 4096, LARGEST_FRAME = 1 << 30 };

static const struct value first_fp = {.origin = VALUE_FIRST_FP};
static const struct value first_link = {.origin = VALUE_FIRST_LINK};
static const struct value unknown = {.origin = VALUE_UNKNOWN};

struct code_path code_path_at(uintptr_t pc)
{
    return (struct code_path){.pc = pc,
                              .sp = {.origin = VALUE_FIRST_SP},
                              .fp.content = first_fp,
                              .link.content = first_link};
}

static struct value displace(struct value value, int32_t distance)
{
    int64_t offset = (int64_t)value.offset + distance;
    if (!value_is_address(value) || offset > LARGEST_FRAME || offset < -LARGEST_FRAME)
        return unknown;
    return (struct value){.origin = value.origin, .offset = (int32_t)offset};
}

static void apply_access(struct value sp, struct stack_access access, struct value first,
                         struct tracked_register *tracked)
{
    if (access.kind == ACCESS_NONE)
        return;
    struct value slot = displace(sp, access.offset);
    if (access.kind == ACCESS_STORE) {
        if (tracked->home.origin == VALUE_UNKNOWN && value_is(tracked->content, first.origin, 0))
            tracked->home = slot;
        tracked->last_slot = slot;
        tracked->last_stored = tracked->content;
    } else if (slot.origin == VALUE_UNKNOWN || access.kind == ACCESS_LOAD_FROM_ELSEWHERE) {
        tracked->content = unknown;
    } else if (value_is(tracked->last_slot, slot.origin, slot.offset)) {
        tracked->content = tracked->last_stored;
    } else if (value_is(tracked->home, slot.origin, slot.offset)) {
        tracked->content = first;
    } else {
        tracked->content = slot;
        tracked->content.is_loaded = true;
    }
}

/* Other writes to the frame pointer go unnoticed: a function that makes them has saved it before
 * and restores it after. */
void code_path_apply(struct code_path *path, const struct instruction *instruction)
{
    if (instruction->move == MOVE_FP_TO_SP)
        path->sp = displace(path->fp.content, instruction->move_offset);
    else if (instruction->move == MOVE_SP_TO_FP)
        path->fp.content = displace(path->sp, instruction->move_offset);
    else if (instruction->move == MOVE_UNKNOWN_TO_SP)
        path->sp = unknown;
    apply_access(path->sp, instruction->fp, first_fp, &path->fp);
    apply_access(path->sp, instruction->link, first_link, &path->link);
    path->sp = displace(path->sp, instruction->sp_change);
    if (instruction->flow == FLOW_CALL) {
        path->link.content = unknown;
        if (path->call_sp.origin == VALUE_UNKNOWN ||
            (path->call_sp.origin == path->sp.origin && path->call_sp.offset < path->sp.offset))
            path->call_sp = path->sp;
    }
    path->pc += instruction->size;
}

void explorer_start(struct path_explorer *explorer, struct memory *code,
                    const struct code_path *from)
{
    explorer->code = code;
    explorer->is_under_way = false;
    explorer->steps = 0;
    explorer->pending[0] = *from;
    explorer->pending_count = 1;
    for (size_t i = 0; i < COUNT_OF(explorer->visited); i++)
        explorer->visited[i] = 0;
}

static bool visit_once(struct path_explorer *explorer, uintptr_t pc)
{
    size_t index = pc / CPU_INSTRUCTION_ALIGNMENT % PATH_VISITED_BITS;
    uint64_t bit = UINT64_C(1) << (index % 64);
    bool is_new = !(explorer->visited[index / 64] & bit);
    explorer->visited[index / 64] |= bit;
    return is_new;
}

static void postpone(struct path_explorer *explorer, uintptr_t pc)
{
    if (explorer->pending_count == PATHS_PENDING)
        return;
    explorer->pending[explorer->pending_count] = explorer->path;
    explorer->pending[explorer->pending_count++].pc = pc;
}

/* Returns whether the path goes straight on. */
static bool pass_instruction(struct path_explorer *explorer)
{
    const struct instruction *instruction = &explorer->instruction;
    code_path_apply(&explorer->path, instruction);
    switch (instruction->flow) {
    case FLOW_BRANCH:
        postpone(explorer, instruction->target);
        return true;
    case FLOW_JUMP:
        explorer->path.pc = instruction->target;
        return true;
    case FLOW_CALL:
        /* It may never return, and then what follows is unrelated: try the other paths first. */
        postpone(explorer, explorer->path.pc);
        for (uint32_t i = explorer->pending_count - 1; i > 0; i--)
            explorer->pending[i] = explorer->pending[i - 1];
        explorer->pending[0] = explorer->path;
        return false;
    case FLOW_NEXT:
    case FLOW_PADDING:
        return true;
    default:
        return false;
    }
}

bool explorer_next(struct path_explorer *explorer)
{
    bool goes_on = explorer->is_under_way && pass_instruction(explorer);
    for (; explorer->steps < MOST_STEPS && (goes_on || explorer->pending_count > 0);
         goes_on = false) {
        explorer->steps++;
        if (!goes_on)
            explorer->path = explorer->pending[--explorer->pending_count];
        if (visit_once(explorer, explorer->path.pc) &&
            instruction_decode(explorer->code, explorer->path.pc, &explorer->instruction)) {
            explorer->is_under_way = true;
            return true;
        }
    }
    return false;
}
