#include "symbol/dwarf/ranges.h"

enum { LONGEST_ITEM = 32 };

static uint64_t list_offset(const struct dwarf_unit *unit, struct dwarf_value list)
{
    if (list.kind != VALUE_LIST_INDEX)
        return list.kind == VALUE_CONSTANT ? list.number : UINT64_MAX;
    uint64_t base = unit->root.values[FIELD_RANGES_BASE].number;
    size_t width = unit->encoding.offset_size;
    struct cursor cursor =
        dwarf_section_at(&unit->file->rnglists, base + list.number * width, width);
    uint64_t offset = cursor_uint(&cursor, width);
    return cursor.failed ? UINT64_MAX : base + offset;
}

struct dwarf_ranges dwarf_ranges_of(const struct dwarf_unit *unit, const struct dwarf_entry *entry)
{
    struct dwarf_ranges ranges = {.unit = unit, .state = RANGES_ENDED};
    if (dwarf_abbrev_has(entry->abbrev, FIELD_RANGES)) {
        ranges.state = unit->encoding.version >= 5 ? RANGES_LIST : RANGES_OLD_LIST;
        ranges.offset = list_offset(unit, entry->values[FIELD_RANGES]);
        ranges.base = dwarf_address(unit, unit->root.values[FIELD_LOW_PC]);
    } else if (dwarf_abbrev_has(entry->abbrev, FIELD_HIGH_PC)) {
        struct dwarf_value high = entry->values[FIELD_HIGH_PC];
        ranges.state = RANGES_SINGLE;
        ranges.start = dwarf_address(unit, dwarf_field(entry, FIELD_LOW_PC));
        ranges.end =
            high.kind == VALUE_CONSTANT ? ranges.start + high.number : dwarf_address(unit, high);
    }
    return ranges;
}

/* Offsets from the start of a discarded function could land in a kept one. */
static void set_base(struct dwarf_ranges *ranges, uint64_t base)
{
    const uint64_t far_from_all_code = UINT64_C(1) << 63;
    bool makes_absolute = base == 0 && ranges->state == RANGES_OLD_LIST;
    ranges->base =
        makes_absolute || dwarf_is_code(ranges->unit->file, base) ? base : far_from_all_code;
}

static void read_old_item(struct dwarf_ranges *ranges, struct cursor *cursor)
{
    uint64_t start = cursor_u64(cursor);
    uint64_t end = cursor_u64(cursor);
    if (start == UINT64_MAX) {
        set_base(ranges, end);
    } else if (start == 0 && end == 0) {
        ranges->state = RANGES_ENDED;
    } else {
        ranges->start = ranges->base + start;
        ranges->end = ranges->base + end;
    }
}

static uint64_t read_address(const struct dwarf_ranges *ranges, struct cursor *cursor, bool indexed)
{
    if (!indexed)
        return cursor_u64(cursor);
    return dwarf_address(ranges->unit,
                         (struct dwarf_value){cursor_uleb(cursor), VALUE_ADDRESS_INDEX});
}

static void read_item(struct dwarf_ranges *ranges, struct cursor *cursor)
{
    enum {
        DW_RLE_base_addressx = 1,
        DW_RLE_startx_endx,
        DW_RLE_startx_length,
        DW_RLE_offset_pair,
        DW_RLE_base_address,
        DW_RLE_start_end,
        DW_RLE_start_length,
    };
    uint8_t kind = cursor_u8(cursor);
    bool indexed = kind < DW_RLE_offset_pair;
    switch (kind) {
    case DW_RLE_base_addressx:
    case DW_RLE_base_address:
        set_base(ranges, read_address(ranges, cursor, indexed));
        break;
    case DW_RLE_startx_endx:
    case DW_RLE_start_end:
        ranges->start = read_address(ranges, cursor, indexed);
        ranges->end = read_address(ranges, cursor, indexed);
        break;
    case DW_RLE_startx_length:
    case DW_RLE_start_length:
        ranges->start = read_address(ranges, cursor, indexed);
        ranges->end = ranges->start + cursor_uleb(cursor);
        break;
    case DW_RLE_offset_pair:
        ranges->start = ranges->base + cursor_uleb(cursor);
        ranges->end = ranges->base + cursor_uleb(cursor);
        break;
    default:
        ranges->state = RANGES_ENDED;
    }
}

/* Leaves the range empty if the item is not one. */
static void advance(struct dwarf_ranges *ranges)
{
    struct dwarf_file *file = ranges->unit->file;
    bool is_old = ranges->state == RANGES_OLD_LIST;
    struct cursor cursor =
        dwarf_section_at(is_old ? &file->ranges : &file->rnglists, ranges->offset, LONGEST_ITEM);
    size_t available = cursor.left;
    ranges->start = ranges->end = 0;
    if (is_old)
        read_old_item(ranges, &cursor);
    else
        read_item(ranges, &cursor);
    ranges->offset += available - cursor.left;
    if (cursor.failed || !budget_spend(file->budget, sizeof(uint64_t)))
        *ranges = (struct dwarf_ranges){.unit = ranges->unit, .state = RANGES_ENDED};
}

bool dwarf_ranges_next(struct dwarf_ranges *ranges, struct queries queries, struct query_span *span)
{
    while (ranges->state != RANGES_ENDED) {
        if (ranges->state == RANGES_SINGLE)
            ranges->state = RANGES_ENDED;
        else
            advance(ranges);
        *span = dwarf_queries_within(ranges->unit->file, queries, ranges->start, ranges->end);
        if (span->first < span->end)
            return true;
    }
    return false;
}

struct query_span dwarf_queries_within(const struct dwarf_file *file, struct queries queries,
                                       uint64_t start, uint64_t end)
{
    if (start >= end || !dwarf_is_code(file, start))
        return (struct query_span){0};
    struct query_span span = queries_within(queries, start, end);
    return budget_spend(file->budget, span.end - span.first) ? span : (struct query_span){0};
}
