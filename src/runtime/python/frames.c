/* The adapter for CPython.
 *
 * One native frame of the evaluation loop runs many Python frames. Each such run is linked to a
 * variable of that native frame, so its address says where the run belongs. No symbol of the loop
 * is needed, and it does not matter how the compiler has split it up. */
#include "runtime/adapter.h"
#include "runtime/python/reader.h"
#include "runtime/splice.h"

/* Frames that are not shown take no room, so a chain that has become a circle needs a limit. */
enum { MOST_FRAMES_FOR_EACH_SHOWN = 4, FEWEST_FRAMES = 64 };

static struct python python;

/* False if the frame makes no sense or there is no more room. */
static bool add_frame(struct python_reader *reader, uintptr_t frame, uint64_t owner)
{
    const struct python_layout *layout = &python.layout;
    uintptr_t code =
        python_word(reader, frame + layout->frame_code) & ~(uintptr_t)PY_FRAME_CODE_TAGS;
    if (!code || python_word(reader, code + PY_OBJECT_TYPE) != python.code_type) {
        reader->has_failed = true;
        return false;
    }
    int64_t offset = (int64_t)(python_word(reader, frame + PY_FRAME_INSTRUCTION) - code -
                               layout->code_instructions);
    uint64_t first = python_number(reader, code + layout->code_first_traceable, sizeof(int32_t));
    /* As in a traceback: a frame is left out until its prologue has run. */
    if (owner != PY_OWNER_GENERATOR && offset < (int64_t)first * PY_CODE_UNIT)
        return true;
    frame_t named = python_name_frame(reader, code, offset);
    return named && stack_add(reader->stack, named);
}

static void add_frames(struct python_reader *reader, uintptr_t thread)
{
    const struct python_layout *layout = &python.layout;
    struct profiler_stack *shown = &reader->stack->shown;
    uintptr_t cframe = python_word(reader, thread + layout->thread_frame);
    uintptr_t frame =
        layout->has_cframes ? python_word(reader, cframe + layout->cframe_frame) : cframe;
    uint32_t limit = FEWEST_FRAMES + MOST_FRAMES_FOR_EACH_SHOWN * reader->stack->capacity;
    for (uint32_t i = 0; frame && i < limit; i++) {
        uint64_t owner = python_number(reader, frame + layout->frame_owner, 1);
        if (owner >= PY_OWNER_FIRST_ENTRY)
            splice_place(shown, (const void *)frame);
        else if (!add_frame(reader, frame, owner))
            break;
        if (layout->frame_is_entry && cframe &&
            python_number(reader, frame + layout->frame_is_entry, 1)) {
            splice_place(shown, (const void *)cframe);
            cframe = stack_word(reader->stack, cframe + layout->cframe_previous);
        }
        frame = python_word(reader, frame + layout->frame_previous);
    }
}

static void list_frames_in_handler(void *context, struct profiler_stack *shown)
{
    (void)context;
    struct python_reader reader = {.python = &python, .stack = stack_of(shown)};
    uintptr_t thread = splice_passed_interpreter(shown) ? python_find_thread(&reader) : 0;
    if (!thread)
        return;
    add_frames(&reader, thread);
    if (reader.has_failed)
        lane_count(reader.stack->lane, COUNTER_RUNTIME_STACKS_UNREADABLE, 1);
}

static const struct profiler_runtime *open_python(const struct image *image, struct error *refusal)
{
    static struct profiler_runtime runtime = {sizeof runtime,
                                              .list_frames = list_frames_in_handler};
    runtime.interpreter = (const void *)image_definition(image, python_adapter.symbol, NULL);
    return python_recognise(image, &python, refusal) ? &runtime : NULL;
}

const struct adapter python_adapter = {"PyEval_EvalCode", open_python};
