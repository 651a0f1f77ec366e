#include "symbol/dwarf/lines.h"

#include "base/buffer.h"

/* A file or a directory. */
struct path {
    struct dwarf_value name;
    uint64_t directory;
    const char *joined; /* NULL until it is asked for */
};

typedef VECTOR(struct path) path_list;

struct dwarf_lines {
    const struct dwarf_unit *unit;
    struct dwarf_encoding encoding;
    uint8_t instruction_size;
    int8_t line_base;
    uint8_t line_range;
    uint8_t first_special_opcode;
    const uint8_t *argument_counts; /* of the opcodes from 1 to the first special one */
    path_list directories;          /* the first is where the compiler ran */
    path_list files;
    struct cursor program;
};

static void add_path(struct dwarf_lines *lines, path_list *list, struct path path,
                     struct cursor *header)
{
    if (budget_spend(lines->unit->file->budget, 2 * sizeof path))
        *VECTOR_PUSH(lines->unit->file->arena, list) = path;
    else
        cursor_fail(header);
}

static bool read_old_name(struct cursor *header, struct path *path)
{
    const char *name = cursor_string(header);
    path->name = (struct dwarf_value){(uintptr_t)name, VALUE_STRING_POINTER};
    return *name != '\0';
}

/* Before version 5, both lists count from 1. */
static void read_old_paths(struct dwarf_lines *lines, struct cursor *header)
{
    struct path path = {.name = lines->unit->root.values[FIELD_DIRECTORY]};
    do
        add_path(lines, &lines->directories, path, header);
    while (read_old_name(header, &path));

    add_path(lines, &lines->files, (struct path){0}, header);
    while (read_old_name(header, &path)) {
        path.directory = cursor_uleb(header);
        cursor_uleb(header); /* the time of modification */
        cursor_uleb(header); /* the size */
        add_path(lines, &lines->files, path, header);
    }
}

static void read_paths(struct dwarf_lines *lines, struct cursor *header, path_list *list)
{
    enum { DW_LNCT_path = 1, DW_LNCT_directory_index = 2, MOST_COLUMNS = 8 };
    struct {
        uint64_t content, form;
    } columns[MOST_COLUMNS];
    size_t column_count = cursor_u8(header);
    if (column_count > MOST_COLUMNS) {
        cursor_fail(header);
        return;
    }
    for (size_t i = 0; i < column_count; i++) {
        columns[i].content = cursor_uleb(header);
        columns[i].form = cursor_uleb(header);
    }
    for (uint64_t left = cursor_uleb(header); left > 0 && !header->failed; left--) {
        struct path path = {0};
        for (size_t i = 0; i < column_count; i++) {
            struct dwarf_value value = dwarf_form_read(header, columns[i].form, lines->encoding);
            if (columns[i].content == DW_LNCT_path)
                path.name = value;
            else if (columns[i].content == DW_LNCT_directory_index)
                path.directory = value.number;
        }
        add_path(lines, list, path, header);
    }
}

static bool read_header(struct dwarf_lines *lines, struct cursor *table)
{
    uint16_t version = lines->encoding.version = cursor_u16(table);
    if (version >= 5)
        cursor_u16(table); /* the sizes of an address and of a segment */
    struct cursor header = cursor_split(table, cursor_uint(table, lines->encoding.offset_size));
    lines->instruction_size = cursor_u8(&header);
    if (version >= 4)
        cursor_u8(&header); /* operations in an instruction */
    cursor_u8(&header);     /* whether rows start statements */
    lines->line_base = (int8_t)cursor_u8(&header);
    lines->line_range = cursor_u8(&header);
    lines->first_special_opcode = cursor_u8(&header);
    lines->argument_counts = cursor_take(&header, lines->first_special_opcode - UINT64_C(1));
    if (header.failed || version < 2 || version > 5 || lines->line_range == 0)
        return false;
    if (version >= 5) {
        read_paths(lines, &header, &lines->directories);
        read_paths(lines, &header, &lines->files);
    } else {
        read_old_paths(lines, &header);
    }
    return !header.failed;
}

struct dwarf_lines *dwarf_lines_open(const struct dwarf_unit *unit)
{
    struct dwarf_file *file = unit->file;
    struct dwarf_value offset = unit->root.values[FIELD_LINE_TABLE];
    struct dwarf_lines *lines = ARENA_NEW(file->arena, struct dwarf_lines, 1);
    lines->unit = unit;
    if (offset.kind != VALUE_CONSTANT)
        return lines;
    struct dwarf_record record = dwarf_section_record(&file->line, offset.number);
    lines->encoding.offset_size = record.offset_size;
    if (budget_spend(file->budget, record.body.left) && read_header(lines, &record.body))
        lines->program = record.body;
    else
        lines->files.count = 0;
    return lines;
}

struct row {
    uint64_t address;
    uint32_t file;
    uint32_t line;
};

enum step { STEP_NO_ROW, STEP_ROW, STEP_LAST_ROW };

static enum step run_extended(struct cursor *program, struct row *row)
{
    enum { DW_LNE_end_sequence = 1, DW_LNE_set_address = 2 };
    struct cursor operation = cursor_split(program, cursor_uleb(program));
    uint8_t opcode = cursor_u8(&operation);
    if (opcode == DW_LNE_set_address)
        row->address = cursor_u64(&operation);
    return opcode == DW_LNE_end_sequence ? STEP_LAST_ROW : STEP_NO_ROW;
}

static enum step run_opcode(const struct dwarf_lines *lines, struct cursor *program,
                            struct row *row)
{
    enum {
        DW_LNS_extended = 0,
        DW_LNS_copy = 1,
        DW_LNS_advance_pc = 2,
        DW_LNS_advance_line = 3,
        DW_LNS_set_file = 4,
        DW_LNS_const_add_pc = 8,
        DW_LNS_fixed_advance_pc = 9,
    };
    unsigned opcode = cursor_u8(program);
    if (opcode >= lines->first_special_opcode) {
        unsigned special = opcode - lines->first_special_opcode;
        row->address += (uint64_t)(special / lines->line_range) * lines->instruction_size;
        row->line += (uint32_t)lines->line_base + special % lines->line_range;
        return STEP_ROW;
    }
    switch (opcode) {
    case DW_LNS_extended:
        return run_extended(program, row);
    case DW_LNS_copy:
        return STEP_ROW;
    case DW_LNS_advance_pc:
        row->address += cursor_uleb(program) * lines->instruction_size;
        break;
    case DW_LNS_advance_line:
        row->line += (uint32_t)cursor_sleb(program);
        break;
    case DW_LNS_set_file:
        row->file = (uint32_t)cursor_uleb(program);
        break;
    case DW_LNS_const_add_pc:
        row->address += (uint64_t)((255U - lines->first_special_opcode) / lines->line_range) *
                        lines->instruction_size;
        break;
    case DW_LNS_fixed_advance_pc:
        row->address += cursor_u16(program);
        break;
    default:
        for (unsigned i = 0; i < lines->argument_counts[opcode - 1] && !program->failed; i++)
            cursor_uleb(program);
    }
    return STEP_NO_ROW;
}

static enum step next_row(const struct dwarf_lines *lines, struct cursor *program, struct row *row)
{
    enum step step = STEP_NO_ROW;
    while (step == STEP_NO_ROW && program->left > 0)
        step = run_opcode(lines, program, row);
    return program->failed ? STEP_NO_ROW : step;
}

/* A sequence is rows at rising addresses, each of which holds up to the next. */
static void run_sequence(const struct dwarf_lines *lines, struct cursor *program,
                         struct queries queries, struct dwarf_position *positions)
{
    const struct dwarf_file *file = lines->unit->file;
    struct row row = {.file = 1, .line = 1};
    enum step step = next_row(lines, program, &row);
    size_t query =
        dwarf_is_code(file, row.address) ? queries_from(queries, row.address) : queries.count;
    while (step == STEP_ROW) {
        struct row previous = row;
        step = next_row(lines, program, &row);
        for (; step != STEP_NO_ROW && query < queries.count &&
               queries.items[query].address < row.address && budget_spend(file->budget, 1);
             query++)
            if (!positions[query].is_known)
                positions[query] = (struct dwarf_position){previous.file, previous.line, true};
    }
}

void dwarf_lines_find(const struct dwarf_lines *lines, struct queries queries,
                      struct dwarf_position *positions)
{
    for (struct cursor program = lines->program; program.left > 0;)
        run_sequence(lines, &program, queries, positions);
}

static void append_component(struct buffer *path, const char *component)
{
    if (!component)
        return;
    if (*component == '/')
        path->size = 0;
    while (path->size > 0 && component[0] == '.' && component[1] == '/')
        component += 2;
    if (path->size > 0 && strcmp(component, ".") == 0)
        return;
    if (path->size > 0 && path->data[path->size - 1] != '/')
        buffer_byte(path, '/');
    buffer_string(path, component);
}

const char *dwarf_lines_path(struct dwarf_lines *lines, uint32_t file)
{
    if (file >= lines->files.count)
        return NULL;
    struct path *entry = &lines->files.items[file];
    const char *name = entry->joined ? NULL : dwarf_string(lines->unit, entry->name);
    if (!name)
        return entry->joined;
    struct buffer path = {.arena = lines->unit->file->arena};
    if (entry->directory < lines->directories.count) {
        const struct path *directories = lines->directories.items;
        if (entry->directory > 0)
            append_component(&path, dwarf_string(lines->unit, directories[0].name));
        append_component(&path, dwarf_string(lines->unit, directories[entry->directory].name));
    }
    append_component(&path, name);
    return entry->joined = path.data;
}
