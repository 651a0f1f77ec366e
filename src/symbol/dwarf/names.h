/* The names of the functions that entries describe. Not for hooks or signal handlers. */
#ifndef SYMBOL_DWARF_NAMES_H
#define SYMBOL_DWARF_NAMES_H

#include "symbol/demangle/demangle.h"
#include "symbol/dwarf/unit.h"
#include "symbol/symbolizer.h"

/* Start one with its demangler. */
struct dwarf_names {
    struct demangler *demangler;
    struct index_map by_declaration;
    VECTOR(struct source_frame) known;
};

/* A frame with only its two names set, or neither. The name is qualified, except in C. */
struct source_frame dwarf_function_name(struct dwarf_names *names, struct dwarf_place function);

#endif
