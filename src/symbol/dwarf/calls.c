#include "symbol/dwarf/calls.h"

#include "symbol/dwarf/ranges.h"

struct walk {
    struct dwarf_unit *unit;
    struct queries queries;
    const struct dwarf_call **innermost;
    size_t without_function;
};

static const struct dwarf_call *new_call(const struct walk *walk, struct dwarf_place place,
                                         const struct dwarf_entry *entry,
                                         const struct dwarf_call *caller)
{
    struct dwarf_call *call = ARENA_NEW(walk->unit->file->arena, struct dwarf_call, 1);
    /* If this overdraws the budget, the next entry fails. */
    budget_spend(walk->unit->file->budget, sizeof *call);
    *call = (struct dwarf_call){
        .caller = caller,
        .function = caller ? caller->function : call,
        .place = place,
        .site = {(uint32_t)dwarf_field(entry, FIELD_CALL_FILE).number,
                 (uint32_t)dwarf_field(entry, FIELD_CALL_LINE).number,
                 dwarf_abbrev_has(entry->abbrev, FIELD_CALL_FILE)},
        .depth = caller ? caller->depth + 1 : 1,
    };
    return call;
}

/* NULL if it holds no query. Where the linker merged functions, the first one has the address. */
static const struct dwarf_call *visit_function(struct walk *walk, struct dwarf_place place,
                                               const struct dwarf_entry *entry)
{
    const struct dwarf_call *call = NULL;
    struct dwarf_ranges ranges = dwarf_ranges_of(walk->unit, entry);
    for (struct query_span span; dwarf_ranges_next(&ranges, walk->queries, &span);) {
        for (size_t i = span.first; i < span.end; i++) {
            if (walk->innermost[i])
                continue;
            if (!call)
                call = new_call(walk, place, entry, NULL);
            walk->innermost[i] = call;
            walk->without_function--;
        }
    }
    return call;
}

/* Kept even if it holds no query: compilers let a call's ranges stray outside its caller's. */
static const struct dwarf_call *visit_inlined(const struct walk *walk, struct dwarf_place place,
                                              const struct dwarf_entry *entry,
                                              const struct dwarf_call *caller)
{
    const struct dwarf_call *call = new_call(walk, place, entry, caller);
    struct dwarf_ranges ranges = dwarf_ranges_of(walk->unit, entry);
    for (struct query_span span; dwarf_ranges_next(&ranges, walk->queries, &span);)
        for (size_t i = span.first; i < span.end; i++)
            if (walk->innermost[i] && walk->innermost[i]->function == call->function)
                walk->innermost[i] = call;
    return call;
}

/* Reads an entry inside the call `around`, and returns the call that its children are inside. */
static const struct dwarf_call *visit(struct walk *walk, struct cursor *cursor,
                                      struct dwarf_place place, const struct dwarf_abbrev *abbrev,
                                      const struct dwarf_call *around)
{
    struct dwarf_entry entry;
    bool is_function = abbrev->tag == DW_TAG_subprogram;
    if (is_function &&
        (dwarf_abbrev_has(abbrev, FIELD_HIGH_PC) || dwarf_abbrev_has(abbrev, FIELD_RANGES))) {
        dwarf_entry_read(walk->unit, cursor, abbrev, &entry);
        return visit_function(walk, place, &entry);
    }
    if (around && abbrev->tag == DW_TAG_inlined_subroutine) {
        dwarf_entry_read(walk->unit, cursor, abbrev, &entry);
        return cursor->failed ? NULL : visit_inlined(walk, place, &entry, around);
    }
    dwarf_entry_skip(walk->unit, cursor, abbrev);
    return is_function ? NULL : around;
}

bool dwarf_calls_find(struct dwarf_unit *unit, struct queries queries,
                      const struct dwarf_call **innermost)
{
    struct walk walk = {unit, queries, innermost, queries.count};
    const struct dwarf_call *around[DWARF_DEEPEST_NESTING] = {NULL};
    struct cursor cursor = unit->entries;
    size_t depth = 0;
    /* No subtree can be skipped: gcc defines a local class's functions inside the class. */
    while (cursor.left > 0) {
        struct dwarf_place place = dwarf_place_of(unit, &cursor);
        const struct dwarf_abbrev *abbrev = dwarf_entry_begin(unit, &cursor);
        if (abbrev) {
            const struct dwarf_call *inside = visit(&walk, &cursor, place, abbrev, around[depth]);
            if (abbrev->has_children && ++depth == DWARF_DEEPEST_NESTING)
                return false;
            if (abbrev->has_children)
                around[depth] = inside;
        } else if (depth <= 1 || (--depth == 1 && walk.without_function == 0)) {
            break;
        }
    }
    return !cursor.failed && unit->file->budget->left > 0;
}
