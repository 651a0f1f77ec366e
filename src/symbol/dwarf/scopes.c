#include "symbol/dwarf/scopes.h"

struct scope {
    uint64_t start, end;
    uint32_t parent;
    uint32_t depth; /* of its entry */
};

struct dwarf_scopes {
    VECTOR(struct scope) list; /* in the order of their entries */
};

static bool is_scope(uint32_t tag)
{
    return tag == DW_TAG_namespace || tag == DW_TAG_class_type || tag == DW_TAG_structure_type ||
           tag == DW_TAG_union_type || tag == DW_TAG_enumeration_type || tag == DW_TAG_subprogram;
}

static struct dwarf_scopes *index_scopes(struct dwarf_unit *unit)
{
    struct dwarf_file *file = unit->file;
    struct dwarf_scopes *scopes = ARENA_NEW(file->arena, struct dwarf_scopes, 1);
    struct cursor cursor = unit->entries;
    uint32_t open = NO_INDEX;
    for (uint32_t depth = 0; cursor.left > 0 && depth < DWARF_DEEPEST_NESTING;) {
        uint64_t offset = dwarf_place_of(unit, &cursor).offset;
        const struct dwarf_abbrev *abbrev = dwarf_entry_begin(unit, &cursor);
        if (!abbrev) {
            depth--;
            if (open < scopes->list.count && scopes->list.items[open].depth == depth) {
                scopes->list.items[open].end = offset;
                open = scopes->list.items[open].parent;
            }
            continue;
        }
        dwarf_entry_skip(unit, &cursor, abbrev);
        if (abbrev->has_children && is_scope(abbrev->tag)) {
            if (!budget_spend(file->budget, 2 * sizeof(struct scope)))
                break;
            *VECTOR_PUSH(file->arena, &scopes->list) =
                (struct scope){offset, unit->end, open, depth};
            open = (uint32_t)scopes->list.count - 1;
        }
        depth += abbrev->has_children;
    }
    return scopes;
}

struct dwarf_place dwarf_scope_around(struct dwarf_place place)
{
    if (!place.unit->scopes)
        place.unit->scopes = index_scopes(place.unit);
    const struct scope *scopes = place.unit->scopes->list.items;
    size_t count = place.unit->scopes->list.count;
    size_t started_before = 0;
    for (size_t high = count; started_before < high;) {
        size_t middle = started_before + (high - started_before) / 2;
        if (scopes[middle].start < place.offset)
            started_before = middle + 1;
        else
            high = middle;
    }
    for (size_t i = started_before - 1; i < count; i = scopes[i].parent)
        if (scopes[i].end > place.offset)
            return (struct dwarf_place){place.unit, scopes[i].start};
    return (struct dwarf_place){0};
}
