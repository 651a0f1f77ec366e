#include "symbol/plt.h"

#include "base/index_map.h"
#include "cpu_plt.h"

/* The slots that the queried stubs jump through. */
struct slots {
    struct index_map by_address;
    VECTOR(const char *) targets;
};

struct dynamic_symbols {
    struct bytes table;
    struct bytes names;
    struct index_map by_resolver; /* the indexes of IFUNC symbols */
};

static Elf64_Sym symbol_at(const struct dynamic_symbols *symbols, size_t index)
{
    Elf64_Sym symbol = {0};
    if (index < symbols->table.size / sizeof symbol)
        memcpy(&symbol, symbols->table.data + index * sizeof symbol, sizeof symbol);
    return symbol;
}

/* A library calls its own IFUNCs, as libc does strlen, by the address of their resolvers. */
static void index_resolvers(struct arena *arena, struct dynamic_symbols *symbols)
{
    /* Public names come first, so that they win over aliases with underscores. */
    for (int pass = 0; pass < 2; pass++) {
        for (size_t i = 0; i < symbols->table.size / sizeof(Elf64_Sym); i++) {
            Elf64_Sym symbol = symbol_at(symbols, i);
            if (ELF64_ST_TYPE(symbol.st_info) == STT_GNU_IFUNC &&
                (pass == 1 || *elf_string(symbols->names, symbol.st_name) != '_'))
                index_map_intern(arena, &symbols->by_resolver, symbol.st_value, (uint32_t)i);
        }
    }
}

static void name_slots_from(struct bytes relocations, const struct dynamic_symbols *symbols,
                            struct slots *slots)
{
    for (size_t i = 0; i < relocations.size / sizeof(Elf64_Rela); i++) {
        Elf64_Rela relocation;
        memcpy(&relocation, relocations.data + i * sizeof relocation, sizeof relocation);
        uint32_t slot = index_map_find(&slots->by_address, relocation.r_offset);
        if (slot >= slots->targets.count)
            continue;
        size_t index = ELF64_R_SYM(relocation.r_info);
        if (index == 0)
            index = index_map_find(&symbols->by_resolver, (uint64_t)relocation.r_addend);
        slots->targets.items[slot] = elf_string(symbols->names, symbol_at(symbols, index).st_name);
    }
}

static void name_slots(struct arena *arena, const struct elf_file *module, struct slots *slots)
{
    Elf64_Shdr table = elf_section_of_type(module, SHT_DYNSYM);
    struct dynamic_symbols symbols = {.table = elf_contents(module, table),
                                      .names = elf_strings(module, table.sh_link)};
    index_resolvers(arena, &symbols);
    name_slots_from(elf_contents_named(module, ".rela.plt"), &symbols, slots);
    name_slots_from(elf_contents_named(module, ".rela.dyn"), &symbols, slots);
}

static void name_section(struct arena *arena, const struct elf_file *module, Elf64_Shdr section,
                         struct queries queries, struct elf_symbol *symbols)
{
    struct bytes code = elf_contents(module, section);
    struct query_span span = queries_within(queries, section.sh_addr, section.sh_addr + code.size);
    if (span.first == span.end)
        return;
    struct slots slots = {0};
    uint32_t *slot_of = ARENA_NEW(arena, uint32_t, span.end - span.first);
    for (size_t i = span.first; i < span.end; i++) {
        uint64_t offset = queries.items[i].address - section.sh_addr;
        uint64_t address = cpu_plt_slot(code, section.sh_addr, offset);
        uint32_t new_slot = (uint32_t)slots.targets.count;
        slot_of[i - span.first] = index_map_intern(arena, &slots.by_address, address, new_slot);
        if (slot_of[i - span.first] == new_slot)
            *VECTOR_PUSH(arena, &slots.targets) = "";
    }
    name_slots(arena, module, &slots);
    for (size_t i = span.first; i < span.end; i++) {
        const char *target = slots.targets.items[slot_of[i - span.first]];
        symbols[i] = (struct elf_symbol){.name = *target ? target : NULL, .is_stub = true};
    }
}

void plt_name_stubs(struct arena *arena, const struct elf_file *module, struct queries queries,
                    struct elf_symbol *symbols)
{
    static const char *const sections[] = {".plt", ".plt.sec", ".plt.got"};
    if (module->machine != CPU_PLT_MACHINE)
        return;
    for (size_t i = 0; i < COUNT_OF(sections); i++)
        name_section(arena, module, elf_section_named(module, sections[i]), queries, symbols);
}
