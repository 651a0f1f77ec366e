/* The namespaces, types and functions that entries are declared in. Entries do not point to their
 * parents, so the first question about a unit indexes it. Not for hooks or signal handlers. */
#ifndef SYMBOL_DWARF_SCOPES_H
#define SYMBOL_DWARF_SCOPES_H

#include "symbol/dwarf/unit.h"

/* The innermost such entry around `place`, or nowhere. */
struct dwarf_place dwarf_scope_around(struct dwarf_place place);

#endif
