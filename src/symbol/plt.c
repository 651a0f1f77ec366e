#include "symbol/plt.h"

#include "base/index_map.h"
#include "cpu_plt.h"

/* The slots that the queried stubs jump through. */
struct slots {
    struct index_map by_address;
    VECTOR(const char *) targets;
};

static void name_slots_from(const struct elf_file *module, Elf64_Shdr section, struct slots *slots)
{
    struct bytes relocations = elf_contents(module, section);
    Elf64_Shdr table = elf_section_at(module, section.sh_link);
    struct bytes symbols = elf_contents(module, table);
    struct bytes names = elf_strings(module, table.sh_link);
    for (size_t i = 0; i < relocations.size / sizeof(Elf64_Rela); i++) {
        Elf64_Rela relocation;
        memcpy(&relocation, relocations.data + i * sizeof relocation, sizeof relocation);
        size_t index = ELF64_R_SYM(relocation.r_info);
        if (index == 0 || index >= symbols.size / sizeof(Elf64_Sym))
            continue;
        uint32_t slot = index_map_find(&slots->by_address, relocation.r_offset);
        if (slot >= slots->targets.count)
            continue;
        Elf64_Sym symbol;
        memcpy(&symbol, symbols.data + index * sizeof symbol, sizeof symbol);
        slots->targets.items[slot] = elf_string(names, symbol.st_name);
    }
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
    name_slots_from(module, elf_section_named(module, ".rela.plt"), &slots);
    name_slots_from(module, elf_section_named(module, ".rela.dyn"), &slots);
    for (size_t i = span.first; i < span.end; i++) {
        const char *target = slots.targets.items[slot_of[i - span.first]];
        if (*target)
            symbols[i] = (struct elf_symbol){.name = target, .is_stub = true};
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
