/* The input is a whole file: headers, notes, symbols, the PLT and compressed sections. */
#include "symbol_answers.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct elf_file file;
    if (!elf_parse((struct bytes){data, size}, &file))
        return 0;
    struct bytes id = elf_build_id(&file);
    assert(id.size == 0 || (id.data >= data && id.size <= (size_t)(data + size - id.data)));

    struct arena arena = {0};
    check_answers(&arena, &(struct module_files){.own = file, .dwarf = file});
    arena_release(&arena);
    return 0;
}
