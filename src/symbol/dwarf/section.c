#include "symbol/dwarf/section.h"

static struct dwarf_section compressed(struct arena *arena, struct cursor stream, uint64_t size)
{
    /* DWARF shrinks to a third or so. Much more than that is a decompression bomb. */
    enum { HIGHEST_RATIO = 64, ALWAYS_BELIEVED = 16 << 20 };
    if (stream.failed || size > ALWAYS_BELIEVED + (uint64_t)stream.left * HIGHEST_RATIO)
        return (struct dwarf_section){0};
    struct bytes bytes = {stream.next, stream.left};
    return (struct dwarf_section){.size = size, .inflater = inflate_begin(arena, bytes, size)};
}

/* The GNU format that came before SHF_COMPRESSED. */
static struct dwarf_section open_zdebug(struct arena *arena, struct bytes contents)
{
    struct cursor cursor = cursor_over(contents.data, contents.size);
    const uint8_t *magic = cursor_take(&cursor, strlen("ZLIB"));
    if (!magic || memcmp(magic, "ZLIB", strlen("ZLIB")) != 0)
        return (struct dwarf_section){0};
    uint64_t size = __builtin_bswap64(cursor_u64(&cursor));
    return compressed(arena, cursor, size);
}

struct dwarf_section dwarf_section_open(struct arena *arena, const struct elf_file *file,
                                        const char *name)
{
    Elf64_Shdr header = elf_section_named(file, arena_printf(arena, ".debug_%s", name));
    if (header.sh_type == SHT_NULL)
        return open_zdebug(arena,
                           elf_contents_named(file, arena_printf(arena, ".zdebug_%s", name)));
    struct bytes contents = elf_contents(file, header);
    if (!(header.sh_flags & SHF_COMPRESSED))
        return (struct dwarf_section){.ready = contents, .size = contents.size};

    struct cursor cursor = cursor_over(contents.data, contents.size);
    const uint8_t *start = cursor_take(&cursor, sizeof(Elf64_Chdr));
    Elf64_Chdr compression = {0};
    if (start)
        memcpy(&compression, start, sizeof compression);
    if (compression.ch_type != ELFCOMPRESS_ZLIB)
        return (struct dwarf_section){0};
    return compressed(arena, cursor, compression.ch_size);
}

struct cursor dwarf_section_at(struct dwarf_section *section, uint64_t offset, uint64_t size)
{
    if (offset >= section->size)
        return (struct cursor){.failed = true};
    uint64_t end = offset + min_u64(size, section->size - offset);
    if (end > section->ready.size && section->inflater)
        section->ready = inflate_until(section->inflater, end);
    if (offset >= section->ready.size)
        return (struct cursor){.failed = true};
    return cursor_over(section->ready.data + offset, min_u64(end, section->ready.size) - offset);
}

struct dwarf_record dwarf_section_record(struct dwarf_section *section, uint64_t offset)
{
    enum { LONG_HEADER = 12 };
    struct cursor header = dwarf_section_at(section, offset, LONG_HEADER);
    uint64_t length = cursor_u32(&header);
    bool is_long = length == UINT32_MAX;
    if (is_long)
        length = cursor_u64(&header);
    uint64_t start = offset + (is_long ? LONG_HEADER : sizeof(uint32_t));
    if (!header.failed && length > 0 && length <= section->size) {
        struct cursor body = dwarf_section_at(section, start, length);
        if (body.left == length)
            return (struct dwarf_record){body, is_long ? 8 : 4, start + length};
    }
    return (struct dwarf_record){.body = {.failed = true}};
}

const char *dwarf_section_string(struct dwarf_section *section, uint64_t offset)
{
    enum { LONGEST_STRING = 16 << 10 };
    struct cursor cursor = dwarf_section_at(section, offset, LONGEST_STRING);
    const char *string = cursor_string(&cursor);
    return *string ? string : NULL;
}
