#include "symbol/dwarf/dwarf.h"

#include "symbol/dwarf/calls.h"
#include "symbol/dwarf/names.h"
#include "symbol/dwarf/ranges.h"

/* The queries that lie in one unit. */
struct claim {
    uint64_t unit_offset;
    VECTOR(struct symbol_query) queries;
};

struct search {
    struct arena *arena;
    struct dwarf_file *file;
    struct dwarf_names names;
    struct queries queries;
    uint32_t *claim_of; /* for each query, an index into `claims` or NO_INDEX */
    size_t unclaimed;
    VECTOR(struct claim) claims;
};

/* Where units overlap, as they do for an inline function that several define, the first wins. */
static void claim_span(struct search *search, uint64_t unit_offset, struct query_span span)
{
    for (size_t i = span.first; i < span.end; i++) {
        if (search->claim_of[i] != NO_INDEX)
            continue;
        size_t count = search->claims.count;
        if (count == 0 || search->claims.items[count - 1].unit_offset != unit_offset)
            VECTOR_PUSH(search->arena, &search->claims)->unit_offset = unit_offset;
        search->claim_of[i] = (uint32_t)search->claims.count - 1;
        search->unclaimed--;
    }
}

static void claim_from_range_set(struct search *search, struct dwarf_record set)
{
    enum { PAIR_SIZE = 2 * sizeof(uint64_t) };
    struct cursor *body = &set.body;
    cursor_u16(body); /* the version */
    uint64_t unit_offset = cursor_uint(body, set.offset_size);
    uint8_t address_size = cursor_u8(body);
    uint8_t segment_size = cursor_u8(body);
    if (address_size != sizeof(uint64_t) || segment_size != 0)
        return;
    /* The header is padded to the size of a pair. */
    cursor_take(body, set.offset_size);
    while (body->left >= PAIR_SIZE) {
        uint64_t start = cursor_u64(body);
        uint64_t end = start + cursor_u64(body);
        claim_span(search, unit_offset,
                   dwarf_queries_within(search->file, search->queries, start, end));
    }
}

/* .debug_aranges spares us from reading, and so from inflating, the units. */
static void claim_from_index(struct search *search)
{
    for (uint64_t offset = 0; search->unclaimed > 0;) {
        struct dwarf_record set = dwarf_section_record(&search->file->aranges, offset);
        if (set.end == 0)
            return;
        claim_from_range_set(search, set);
        offset = set.end;
    }
}

/* clang leaves its units out of the index. */
static void claim_from_units(struct search *search)
{
    for (uint64_t offset = 0; search->unclaimed > 0;) {
        struct dwarf_unit *unit = dwarf_unit_holding(search->file, offset);
        if (!unit)
            return;
        offset = unit->end;
        if (!unit->root.abbrev)
            continue;
        struct dwarf_ranges ranges = dwarf_ranges_of(unit, &unit->root);
        for (struct query_span span; dwarf_ranges_next(&ranges, search->queries, &span);)
            claim_span(search, unit->offset, span);
    }
}

static void answer_query(struct search *search, struct dwarf_lines *lines,
                         const struct dwarf_call *call, struct dwarf_position position,
                         struct symbol_query *query)
{
    size_t depth = call ? call->depth : position.is_known;
    if (depth == 0 || !budget_spend(search->file->budget, depth * sizeof(struct source_frame)))
        return;
    struct source_frame *frames = ARENA_NEW(search->arena, struct source_frame, depth);
    uint32_t count = 0;
    do {
        struct source_frame frame = {0};
        if (call)
            frame = dwarf_function_name(&search->names, call->place);
        if (position.is_known) {
            frame.file = dwarf_lines_path(lines, position.file);
            frame.line = frame.file ? position.line : 0;
        }
        /* Without a name, as when dwz's file is missing, the call's own line must do. */
        if (frame.name || !call || !call->caller)
            frames[count++] = frame;
        position = call ? call->site : position;
        call = call ? call->caller : NULL;
    } while (call);
    query->frames = frames;
    query->frame_count = count;
}

static void answer_claim(struct search *search, const struct claim *claim)
{
    struct queries own = {claim->queries.items, claim->queries.count};
    struct dwarf_unit *unit = dwarf_unit_holding(search->file, claim->unit_offset);
    if (!unit || unit->entries.failed || !budget_spend(search->file->budget, unit->entries.left))
        return;
    const struct dwarf_call **calls =
        ARENA_NEW(search->arena, const struct dwarf_call *, own.count);
    /* A line without the inlined calls around it would be put in the wrong function. */
    if (!dwarf_calls_find(unit, own, calls))
        return;
    struct dwarf_position *positions = ARENA_NEW(search->arena, struct dwarf_position, own.count);
    struct dwarf_lines *lines = dwarf_lines_open(unit);
    dwarf_lines_find(lines, own, positions);
    for (size_t i = 0; i < own.count; i++) {
        size_t index = queries_from(search->queries, own.items[i].address);
        answer_query(search, lines, calls[i], positions[i], &search->queries.items[index]);
    }
}

bool dwarf_is_present(const struct elf_file *elf)
{
    return elf_contents_size(elf, elf_section_named(elf, ".debug_info")) > 0 ||
           elf_contents_size(elf, elf_section_named(elf, ".zdebug_info")) > 0;
}

void dwarf_answer(struct demangler *demangler, const struct elf_file *elf,
                  const struct elf_file *shared, struct queries queries)
{
    /* In bytes read or allocated, which come to a few for each byte of a real file. */
    enum { BASE_BUDGET = 16 << 20, PER_FILE_BYTE = 64, PER_QUERY = 4096 };
    struct budget budget = {BASE_BUDGET + (elf->image.size + shared->image.size) * PER_FILE_BYTE +
                            queries.count * PER_QUERY};
    struct arena *arena = demangler->arena;
    struct search search = {.arena = arena,
                            .file = dwarf_file_open(arena, &budget, elf),
                            .names = {.demangler = demangler},
                            .queries = queries,
                            .claim_of = ARENA_NEW(arena, uint32_t, queries.count),
                            .unclaimed = queries.count};
    if (shared->image.size > 0)
        search.file->shared = dwarf_file_open(arena, &budget, shared);
    for (size_t i = 0; i < queries.count; i++)
        search.claim_of[i] = NO_INDEX;

    claim_from_index(&search);
    claim_from_units(&search);
    for (size_t i = 0; i < queries.count; i++)
        if (search.claim_of[i] < search.claims.count)
            *VECTOR_PUSH(arena, &search.claims.items[search.claim_of[i]].queries) =
                queries.items[i];
    for (size_t i = 0; i < search.claims.count; i++)
        answer_claim(&search, &search.claims.items[i]);
}
