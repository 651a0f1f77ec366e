#include "report/text/excerpt.h"

#include "base/hash.h"
#include "report/printable.h"
#include "report/text/text_layout.h"

static const struct profile_function *function_of(const struct selection *selection,
                                                  const struct shown_frame *frame)
{
    return &selection->profile->functions.items[frame->function];
}

/* One push_back is half a dozen inlined calls, which would crowd out the program's own. */
static bool is_inlined_library_code(const struct selection *selection,
                                    const struct shown_frame *frame)
{
    if (!frame->is_inlined)
        return false;
    const char *file = function_of(selection, frame)->file;
    return strstr(file, "/include/c++/") || strncmp(file, "/rustc/", strlen("/rustc/")) == 0;
}

/* Where the C library's start-up code begins, which is the same in every stack. */
static size_t count_up_to_main(const frame_list *frames)
{
    enum { START_UP_FRAMES = 4 };
    size_t count = frames->count;
    for (size_t above = 1; above <= START_UP_FRAMES && above < count; above++)
        if (strcmp(frames->items[count - 1].name.text, "_start") == 0 &&
            strcmp(frames->items[count - 1 - above].name.text, "main") == 0)
            return count - above;
    return count;
}

/* A script's own lines are worth more than the limit, and so are the first names after a stripped
 * library's bare addresses. */
static size_t limit_for(const struct excerpt *excerpt, const struct selection *selection)
{
    enum { TELLING_FRAMES = 4, STRETCH = 3 };
    size_t reach = min_u64(excerpt->frames.count, excerpt->frame_limit * STRETCH);
    size_t limit = 0;
    for (size_t i = 0; i < reach && !excerpt->by_name; i++) {
        enum function_kind kind = function_of(selection, &excerpt->frames.items[i])->kind;
        if (kind == FUNCTION_RUNTIME || (kind == FUNCTION_NATIVE && limit == 0))
            limit = i + TELLING_FRAMES;
        if (kind == FUNCTION_RUNTIME)
            break;
    }
    return max_u64(excerpt->frame_limit, limit);
}

static bool repeats(const struct shown_frame *frame, const struct shown_frame *previous)
{
    return frame->name.hash == previous->name.hash && frame->line == previous->line;
}

void excerpt_take(struct excerpt *excerpt, const struct selection *selection, uint32_t site)
{
    frame_list *frames = &excerpt->frames;
    selection_stack_frames(selection, selection->profile->sites.items[site].stack, frames);
    size_t count = count_up_to_main(frames);
    frames->count = 0;
    for (size_t i = 0; i < count; i++) {
        struct shown_frame frame = frames->items[i];
        if (excerpt->by_name)
            frame.line = 0;
        else if (is_inlined_library_code(selection, &frame))
            continue;
        /* Two copies of a frame stand for direct recursion of any depth. */
        const struct shown_frame *end = frames->items + frames->count;
        if (frames->count < 2 || !repeats(&frame, end - 1) || !repeats(&frame, end - 2))
            frames->items[frames->count++] = frame;
    }
    size_t limit = limit_for(excerpt, selection);
    excerpt->is_cut = frames->count > limit;
    frames->count = min_u64(frames->count, limit);
    excerpt->headings = selection_headings(selection, site);
}

uint64_t excerpt_hash(const struct selection *selection, uint32_t site, void *context)
{
    struct excerpt *excerpt = context;
    excerpt_take(excerpt, selection, site);
    uint64_t hash = hash_word(headings_hash(&excerpt->headings), excerpt->is_cut);
    for (size_t i = 0; i < excerpt->frames.count; i++) {
        const struct shown_frame *frame = &excerpt->frames.items[i];
        hash = hash_word(hash_word(hash, frame->name.hash), frame->line);
    }
    return hash;
}

/* The file and line where they are known, otherwise the module; or "". */
static const char *place_of(const struct selection *selection, const struct shown_frame *frame)
{
    const struct profile *profile = selection->profile;
    struct arena *arena = selection->arena;
    const struct profile_function *function = function_of(selection, frame);
    if (*function->file && frame->line > 0)
        return arena_printf(arena, "%s:%u", printable(arena, path_last_part(function->file)),
                            frame->line);
    uint32_t mapping = profile->locations.items[frame->location].mapping;
    if (mapping == NO_INDEX || function->kind != FUNCTION_NATIVE)
        return "";
    return arena_printf(arena, "(%s)",
                        printable(arena, path_last_part(profile->mappings.items[mapping].path)));
}

static size_t name_column_width(const frame_list *frames)
{
    enum { WIDEST_ALIGNED = 48 };
    size_t widest = 0;
    for (size_t i = 0; i < frames->count; i++) {
        size_t width = printable_width(frames->items[i].name.text);
        if (width <= WIDEST_ALIGNED)
            widest = max_u64(widest, width);
    }
    return widest;
}

void excerpt_write(const struct excerpt *excerpt, const struct selection *selection,
                   struct buffer *output)
{
    const frame_list *frames = &excerpt->frames;
    size_t column = name_column_width(frames);
    for (size_t i = 0; i < frames->count; i++) {
        const struct shown_frame *frame = &frames->items[i];
        const char *name = printable_shorten(selection->arena, frame->name.text, TEXT_NAME_WIDTH);
        const char *place = excerpt->by_name ? "" : place_of(selection, frame);
        buffer_printf(output, "    %s", name);
        if (*place)
            buffer_printf(output, "%*s  %s", (int)(column - min_u64(column, printable_width(name))),
                          "", place);
        if (i + 1 < frames->count && repeats(frame + 1, frame)) {
            buffer_string(output, " (recursive)");
            i++;
        }
        buffer_byte(output, '\n');
    }
    if (excerpt->is_cut)
        buffer_string(output, "    ...\n");
    for (size_t i = excerpt->headings.count; i-- > 0;)
        buffer_printf(output, "    %s\n", excerpt->headings.names[i].text);
}
