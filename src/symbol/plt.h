/* Names for PLT stubs, which have no symbols. A stub's code says which slot it jumps through, and
 * the slot's relocation names the function. Not for hooks or signal handlers. */
#ifndef SYMBOL_PLT_H
#define SYMBOL_PLT_H

#include "symbol/elf_symbols.h"

/* Overwrites the symbol of each query that lies in a stub. */
void plt_name_stubs(struct arena *arena, const struct elf_file *module, struct queries queries,
                    struct elf_symbol *symbols);

#endif
