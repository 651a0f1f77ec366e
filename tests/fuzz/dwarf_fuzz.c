/* The input is DWARF sections, in the order below, with a separator after each. They are wrapped in
 * a sound ELF file, so that a mutation which moves bytes damages only one of them. */
#include <sanitizer/asan_interface.h>

#include "symbol_answers.h"

static const char separator[] = "=SECTION=";
static const char names[] = "\0.shstrtab\0.text\0.debug_info\0.debug_abbrev\0.debug_aranges\0"
                            ".debug_line\0.debug_str\0.debug_line_str\0.debug_str_offsets\0"
                            ".debug_addr\0.debug_ranges\0.debug_rnglists";

enum { NAMES = 1, TEXT, FIRST_DWARF, SECTION_COUNT = FIRST_DWARF + 10, GAP = 32 };

struct image {
    Elf64_Ehdr header;
    Elf64_Shdr sections[SECTION_COUNT];
    char names[sizeof names];
};

static void write_headers(struct image *image)
{
    image->header = (Elf64_Ehdr){
        .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB},
        .e_shoff = offsetof(struct image, sections),
        .e_shentsize = sizeof(Elf64_Shdr),
        .e_shnum = SECTION_COUNT,
        .e_shstrndx = NAMES,
    };
    memcpy(image->names, names, sizeof names);
    for (size_t i = 0, name = 0; i < SECTION_COUNT; i++, name += strlen(names + name) + 1)
        image->sections[i] = (Elf64_Shdr){.sh_name = (uint32_t)name, .sh_type = SHT_PROGBITS};
    image->sections[NAMES].sh_type = SHT_STRTAB;
    image->sections[NAMES].sh_offset = offsetof(struct image, names);
    image->sections[NAMES].sh_size = sizeof names;
    image->sections[TEXT].sh_type = SHT_NOBITS;
    image->sections[TEXT].sh_flags = SHF_ALLOC | SHF_EXECINSTR;
    image->sections[TEXT].sh_addr = CODE_START;
    image->sections[TEXT].sh_size = CODE_SIZE;
}

static struct bytes take_section(struct cursor *input)
{
    const uint8_t *end = memmem(input->next, input->left, separator, strlen(separator));
    if (!end)
        return (struct bytes){input->next, 0};
    size_t size = (size_t)(end - input->next);
    struct bytes section = {input->next, size};
    cursor_take(input, size + strlen(separator));
    return section;
}

static struct bytes wrap(struct arena *arena, struct cursor input)
{
    uint8_t *memory =
        arena_array(arena, sizeof(struct image) + input.left + SECTION_COUNT * 2 * GAP, 1);
    struct image *image = (struct image *)memory;
    write_headers(image);
    size_t offset = sizeof *image;
    for (size_t i = FIRST_DWARF; i < SECTION_COUNT; i++) {
        struct bytes section = take_section(&input);
        memcpy(memory + offset, section.data, section.size);
        image->sections[i].sh_offset = offset;
        image->sections[i].sh_size = section.size;
        __asan_poison_memory_region(memory + offset + section.size, GAP);
        offset = align_up(offset + section.size + GAP, GAP);
    }
    return (struct bytes){memory, offset};
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct arena arena = {0};
    struct elf_file file;
    bool parsed = elf_parse(wrap(&arena, cursor_over(data, size)), &file);
    assert(parsed);
    /* It also stands in for the file that dwz makes, so that references into that are followed. */
    check_answers(&arena, &(struct module_files){.dwarf = file, .shared_dwarf = file});
    arena_release(&arena);
    return 0;
}
