/* A loaded ELF object's dynamic section, read from memory: its relocations and its symbols.
 *
 * The caller makes sure that the object is fully loaded and stays so. Nothing here calls the
 * loader or allocates. Not for hooks or signal handlers. */
#ifndef HOOK_IMAGE_H
#define HOOK_IMAGE_H

#include <elf.h>

#include "base/compiler.h"

struct relocations {
    const Elf64_Rela *entries;
    size_t count;
};

struct image {
    uintptr_t bias;
    uintptr_t start; /* of all its loaded segments */
    uintptr_t end;
    const Elf64_Phdr *headers;
    uint16_t header_count;

    /* NULL where the object has none. */
    const Elf64_Dyn *dynamic;
    const char *strings;
    const char *soname;
    const Elf64_Sym *symbols;
    const uint32_t *gnu_hash;
    const uint32_t *sysv_hash;
    const Elf64_Versym *versions;
    const Elf64_Verneed *needed_versions;
    const Elf64_Verdef *defined_versions;
    struct relocations for_data; /* without the relative ones that lead the table */
    struct relocations for_calls;
};

void image_read(struct image *image, uintptr_t bias, const Elf64_Phdr *headers, uint16_t count);

static inline bool image_contains(const struct image *image, uintptr_t address)
{
    return address >= image->start && address < image->end;
}

/* Whether the loader made the address read-only after relocating it. */
bool image_is_relro(const struct image *image, uintptr_t address, size_t page_size);

/* The version that an import asks for, or NULL. */
const char *image_import_version(const struct image *image, uint32_t symbol);

struct symbol_range {
    uint32_t first;
    uint32_t end;
};

/* Symbols that a lookup by name is sure to find: in most objects, all that they define. */
struct symbol_range image_hashed_symbols(const struct image *image);

/* Whether a lookup finds any symbol of that name, defined or not. */
bool image_hashes_name(const struct image *image, const char *name);

/* In place of the address of a function that only its resolver knows. */
#define IMAGE_INDIRECT UINTPTR_MAX

/* The address of the function as the loader would bind it here, or 0. `version` may be NULL. */
uintptr_t image_definition(const struct image *image, const char *name, const char *version);

/* Whether any version of the function is defined at `address`. */
bool image_defines_at(const struct image *image, const char *name, uintptr_t address);

/* In a non-PIE program that takes an imported function's address, that address is a stub in its
 * own PLT, for the whole process. Returns the stub, or 0. */
uintptr_t image_canonical_stub(const struct image *image, const char *name);

#endif
