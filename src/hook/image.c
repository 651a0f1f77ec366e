#include "hook/image.h"

#include <string.h>

enum { VERSION_INDEX_MASK = 0x7fff, VERSION_HIDDEN = 0x8000, FIRST_NAMED_VERSION = 2 };

static const Elf64_Phdr *find_header(const struct image *image, uint32_t type)
{
    for (uint16_t i = 0; i < image->header_count; i++)
        if (image->headers[i].p_type == type)
            return &image->headers[i];
    return NULL;
}

static void measure(struct image *image)
{
    image->start = UINTPTR_MAX;
    for (uint16_t i = 0; i < image->header_count; i++) {
        const Elf64_Phdr *header = &image->headers[i];
        if (header->p_type != PT_LOAD)
            continue;
        image->start = min_u64(image->start, image->bias + header->p_vaddr);
        image->end = max_u64(image->end, image->bias + header->p_vaddr + header->p_memsz);
    }
}

static uint64_t dynamic_value(const struct image *image, int64_t tag)
{
    for (const Elf64_Dyn *entry = image->dynamic; entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == tag)
            return entry->d_un.d_val;
    return 0;
}

/* glibc adds the bias to some of these pointers in place; musl and the vDSO leave all alone. */
static const void *dynamic_pointer(const struct image *image, int64_t tag)
{
    uintptr_t value = dynamic_value(image, tag);
    if (value == 0)
        return NULL;
    if (!image_contains(image, value))
        value += image->bias;
    return image_contains(image, value) ? (const void *)value : NULL;
}

static struct relocations relocations_at(const struct image *image, int64_t table, int64_t size,
                                         uint64_t skipped)
{
    const Elf64_Rela *entries = dynamic_pointer(image, table);
    uint64_t count = dynamic_value(image, size) / sizeof *entries;
    if (!entries || skipped >= count)
        return (struct relocations){0};
    return (struct relocations){entries + skipped, count - skipped};
}

void image_read(struct image *image, uintptr_t bias, const Elf64_Phdr *headers, uint16_t count)
{
    *image = (struct image){.bias = bias, .headers = headers, .header_count = count};
    measure(image);
    const Elf64_Phdr *dynamic = find_header(image, PT_DYNAMIC);
    if (!dynamic)
        return;
    image->dynamic = (const Elf64_Dyn *)(bias + dynamic->p_vaddr);
    image->strings = dynamic_pointer(image, DT_STRTAB);
    image->symbols = dynamic_pointer(image, DT_SYMTAB);
    if (!image->strings || !image->symbols)
        return;
    uint64_t soname = dynamic_value(image, DT_SONAME);
    image->soname = soname ? image->strings + soname : NULL;
    image->gnu_hash = dynamic_pointer(image, DT_GNU_HASH);
    image->sysv_hash = dynamic_pointer(image, DT_HASH);
    image->versions = dynamic_pointer(image, DT_VERSYM);
    image->needed_versions = dynamic_pointer(image, DT_VERNEED);
    image->defined_versions = dynamic_pointer(image, DT_VERDEF);
    image->for_data = relocations_at(image, DT_RELA, DT_RELASZ, dynamic_value(image, DT_RELACOUNT));
    image->for_calls = relocations_at(image, DT_JMPREL, DT_PLTRELSZ, 0);
}

bool image_is_relro(const struct image *image, uintptr_t address, size_t page_size)
{
    const Elf64_Phdr *relro = find_header(image, PT_GNU_RELRO);
    if (!relro)
        return false;
    /* Both loaders round both ends down. */
    uintptr_t start = image->bias + relro->p_vaddr;
    return address >= align_down(start, page_size) &&
           address < align_down(start + relro->p_memsz, page_size);
}

/* Version records are chained by byte offsets, of which 0 ends the chain. */
static const void *follow(const void *record, uint32_t offset)
{
    return offset ? (const char *)record + offset : NULL;
}

static const char *defined_version(const struct image *image, uint16_t index)
{
    for (const Elf64_Verdef *v = image->defined_versions; v; v = follow(v, v->vd_next)) {
        const Elf64_Verdaux *first = follow(v, v->vd_aux);
        if (v->vd_ndx == index && first)
            return image->strings + first->vda_name;
    }
    return NULL;
}

static const char *needed_version(const struct image *image, uint16_t index)
{
    for (const Elf64_Verneed *file = image->needed_versions; file;
         file = follow(file, file->vn_next))
        for (const Elf64_Vernaux *v = follow(file, file->vn_aux); v; v = follow(v, v->vna_next))
            if ((v->vna_other & VERSION_INDEX_MASK) == index)
                return image->strings + v->vna_name;
    return NULL;
}

const char *image_import_version(const struct image *image, uint32_t symbol)
{
    uint16_t index = image->versions ? image->versions[symbol] & VERSION_INDEX_MASK : 0;
    if (index < FIRST_NAMED_VERSION)
        return NULL;
    const char *needed = needed_version(image, index);
    return needed ? needed : defined_version(image, index);
}

/* The symbols that share a name's hash bucket, one after another; 0 ends them. */

struct wanted_name {
    const char *text;
    uint32_t gnu_hash;
};

static struct wanted_name wanted_name(const char *text)
{
    uint32_t hash = 5381;
    for (const char *c = text; *c; c++)
        hash = hash * 33 + (uint8_t)*c;
    return (struct wanted_name){text, hash};
}

static const uint32_t *gnu_buckets(const uint32_t *table)
{
    return table + 4 + 2 * (size_t)table[2];
}

/* The symbol's hash, whose low bit instead says that it ends its chain. */
static uint32_t gnu_chain_word(const uint32_t *table, uint32_t symbol)
{
    return gnu_buckets(table)[(size_t)table[0] + symbol - table[1]];
}

static uint32_t first_candidate(const struct image *image, struct wanted_name name)
{
    const uint32_t *table = image->gnu_hash ? image->gnu_hash : image->sysv_hash;
    if (!table || table[0] == 0)
        return 0;
    if (image->gnu_hash) {
        uint32_t symbol = gnu_buckets(table)[name.gnu_hash % table[0]];
        return symbol >= table[1] ? symbol : 0;
    }
    uint32_t hash = 0;
    for (const char *c = name.text; *c; c++) {
        hash = (hash << 4) + (uint8_t)*c;
        hash = (hash ^ ((hash >> 24) & 0xf0)) & 0x0fffffff;
    }
    return table[2 + hash % table[0]];
}

static uint32_t next_candidate(const struct image *image, uint32_t symbol)
{
    const uint32_t *table = image->gnu_hash;
    if (!table)
        return image->sysv_hash[2 + image->sysv_hash[0] + symbol];
    return gnu_chain_word(table, symbol) & 1 ? 0 : symbol + 1;
}

/* The hash first, which leaves the pages of other symbols and their names untouched. */
static bool is_named(const struct image *image, uint32_t symbol, struct wanted_name name)
{
    if (image->gnu_hash && (gnu_chain_word(image->gnu_hash, symbol) ^ name.gnu_hash) > 1)
        return false;
    return strcmp(image->strings + image->symbols[symbol].st_name, name.text) == 0;
}

/* The first symbol of that name after `symbol`, or from the beginning if that is 0. */
static uint32_t next_named(const struct image *image, const char *text, uint32_t symbol)
{
    struct wanted_name name = wanted_name(text);
    symbol = symbol ? next_candidate(image, symbol) : first_candidate(image, name);
    while (symbol && !is_named(image, symbol, name))
        symbol = next_candidate(image, symbol);
    return symbol;
}

bool image_hashes_name(const struct image *image, const char *name)
{
    return next_named(image, name, 0) != 0;
}

struct symbol_range image_hashed_symbols(const struct image *image)
{
    const uint32_t *table = image->gnu_hash;
    /* The chains lie in the order of their buckets. The header does not say where they end, and
     * that of an empty table may name the first import as their start. */
    for (uint32_t bucket = table ? table[0] : 0; bucket-- > 0;) {
        uint32_t last = gnu_buckets(table)[bucket];
        if (last == 0 || last < table[1])
            continue;
        while (next_candidate(image, last))
            last++;
        return (struct symbol_range){table[1], last + 1};
    }
    return (struct symbol_range){0};
}

static uintptr_t defined_address(const struct image *image, uint32_t index)
{
    const Elf64_Sym *symbol = &image->symbols[index];
    bool is_exported = symbol->st_shndx != SHN_UNDEF && ELF64_ST_BIND(symbol->st_info) != STB_LOCAL;
    return is_exported ? image->bias + symbol->st_value : 0;
}

uintptr_t image_definition(const struct image *image, const char *name, const char *version)
{
    uintptr_t by_default = 0;
    for (uint32_t i = next_named(image, name, 0); i; i = next_named(image, name, i)) {
        uintptr_t address = defined_address(image, i);
        if (!address)
            continue;
        if (ELF64_ST_TYPE(image->symbols[i].st_info) == STT_GNU_IFUNC)
            return IMAGE_INDIRECT;
        uint16_t index = image->versions ? image->versions[i] : 0;
        if ((index & VERSION_INDEX_MASK) < FIRST_NAMED_VERSION)
            return address;
        const char *defined = defined_version(image, index & VERSION_INDEX_MASK);
        /* An import without a version was linked before there were any: it gets the first. */
        if (version ? defined && strcmp(defined, version) == 0
                    : (index & VERSION_INDEX_MASK) == FIRST_NAMED_VERSION)
            return address;
        if (!version && !(index & VERSION_HIDDEN))
            by_default = address;
    }
    return by_default;
}

bool image_defines_at(const struct image *image, const char *name, uintptr_t address)
{
    for (uint32_t i = next_named(image, name, 0); i; i = next_named(image, name, i))
        if (defined_address(image, i) == address)
            return true;
    return false;
}

uintptr_t image_canonical_stub(const struct image *image, const char *name)
{
    for (uint32_t i = next_named(image, name, 0); i; i = next_named(image, name, i))
        if (image->symbols[i].st_shndx == SHN_UNDEF && image->symbols[i].st_value != 0)
            return image->bias + image->symbols[i].st_value;
    return 0;
}
