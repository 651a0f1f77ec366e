#include "symbol/dwarf/abbrev.h"

#include "symbol/dwarf/form.h"

enum { MOST_ATTRIBUTES = 64, LONGEST_ABBREV = 1024 };

static enum dwarf_field field_of(uint64_t attribute)
{
    static const uint8_t standard[] = {
        [0x03] = FIELD_NAME,         [0x10] = FIELD_LINE_TABLE,     [0x11] = FIELD_LOW_PC,
        [0x12] = FIELD_HIGH_PC,      [0x13] = FIELD_LANGUAGE,       [0x1b] = FIELD_DIRECTORY,
        [0x31] = FIELD_ORIGIN,       [0x47] = FIELD_ORIGIN,         [0x55] = FIELD_RANGES,
        [0x58] = FIELD_CALL_FILE,    [0x59] = FIELD_CALL_LINE,      [0x6e] = FIELD_LINKAGE_NAME,
        [0x72] = FIELD_STRINGS_BASE, [0x73] = FIELD_ADDRESSES_BASE, [0x74] = FIELD_RANGES_BASE,
        [0x76] = FIELD_SPLIT_FILE,
    };
    enum { DW_AT_MIPS_linkage_name = 0x2007, DW_AT_GNU_dwo_name = 0x2130 };
    if (attribute < COUNT_OF(standard))
        return standard[attribute];
    if (attribute == DW_AT_MIPS_linkage_name)
        return FIELD_LINKAGE_NAME;
    return attribute == DW_AT_GNU_dwo_name ? FIELD_SPLIT_FILE : FIELD_OTHER;
}

static void account_for(struct dwarf_abbrev *abbrev, struct dwarf_attribute attribute)
{
    int size = dwarf_form_size(attribute.form);
    abbrev->fields |= 1U << attribute.field;
    abbrev->attribute_count++;
    if (size == FORM_SIZE_VARIES)
        abbrev->size_varies = true;
    else if (size == FORM_SIZE_OF_OFFSET)
        abbrev->offset_count++;
    else
        abbrev->fixed_size = (uint16_t)(abbrev->fixed_size + size);
}

static const struct dwarf_abbrev *parse_abbrev(struct dwarf_abbrev_table *table,
                                               struct cursor *cursor)
{
    struct dwarf_attribute attributes[MOST_ATTRIBUTES];
    struct dwarf_abbrev header = {.tag = (uint32_t)cursor_uleb(cursor)};
    header.has_children = cursor_u8(cursor) != 0;
    for (;;) {
        uint64_t name = cursor_uleb(cursor);
        uint64_t form = cursor_uleb(cursor);
        if (name == 0 && form == 0)
            break;
        if (header.attribute_count == MOST_ATTRIBUTES || form > UINT16_MAX)
            return NULL;
        struct dwarf_attribute attribute = {.form = (uint16_t)form,
                                            .field = (uint8_t)field_of(name)};
        if (form == DW_FORM_implicit_const)
            attribute.implicit_value = (uint32_t)cursor_sleb(cursor);
        attributes[header.attribute_count] = attribute;
        account_for(&header, attribute);
    }
    size_t size = header.attribute_count * sizeof *attributes;
    if (cursor->failed || !budget_spend(table->budget, 2 * sizeof header + size))
        return NULL;
    struct dwarf_abbrev *abbrev = arena_array(table->arena, 1, sizeof header + size);
    *abbrev = header;
    memcpy(abbrev->attributes, attributes, size);
    return abbrev;
}

/* Returns the code of the abbreviation that it added, or 0 at the end of the table. */
static uint64_t parse_next(struct dwarf_abbrev_table *table)
{
    struct cursor cursor = dwarf_section_at(table->section, table->next_offset, LONGEST_ABBREV);
    size_t available = cursor.left;
    uint64_t code = cursor_uleb(&cursor);
    const struct dwarf_abbrev *abbrev = code ? parse_abbrev(table, &cursor) : NULL;
    if (!abbrev || !budget_spend(table->budget, available - cursor.left)) {
        table->next_offset = UINT64_MAX;
        return 0;
    }
    table->next_offset += available - cursor.left;
    size_t index = table->parsed.count;
    *VECTOR_PUSH(table->arena, &table->parsed) = abbrev;
    if (table->numbered_in_order == index && code == index + 1)
        table->numbered_in_order++;
    else
        index_map_intern(table->arena, &table->others, code, (uint32_t)index);
    return code;
}

const struct dwarf_abbrev *dwarf_abbrev_search(struct dwarf_abbrev_table *table, uint64_t code)
{
    uint32_t index = index_map_find(&table->others, code);
    if (index != NO_INDEX)
        return table->parsed.items[index];
    for (uint64_t added; (added = parse_next(table)) != 0;)
        if (added == code)
            return table->parsed.items[table->parsed.count - 1];
    return NULL;
}
