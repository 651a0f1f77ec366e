/* The function of a unit that holds each address, and the calls inlined into it there.
 * Not for hooks or signal handlers. */
#ifndef SYMBOL_DWARF_CALLS_H
#define SYMBOL_DWARF_CALLS_H

#include "symbol/dwarf/lines.h"

/* A real function, or an inlined call. */
struct dwarf_call {
    const struct dwarf_call *caller;   /* NULL for a real function */
    const struct dwarf_call *function; /* the real function at the end of the callers */
    struct dwarf_place place;
    struct dwarf_position site; /* in the caller */
    uint32_t depth;             /* 1 for a real function */
};

/* Sets the innermost call of each query that lies in a function; `innermost` starts as NULLs.
 * Returns false if the unit is damaged, and what was set may then lack inner calls. */
bool dwarf_calls_find(struct dwarf_unit *unit, struct queries queries,
                      const struct dwarf_call **innermost);

#endif
