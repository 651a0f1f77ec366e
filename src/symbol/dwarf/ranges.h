/* The addresses that an entry covers. Not for hooks or signal handlers. */
#ifndef SYMBOL_DWARF_RANGES_H
#define SYMBOL_DWARF_RANGES_H

#include "symbol/dwarf/unit.h"
#include "symbol/queries.h"

struct dwarf_ranges {
    const struct dwarf_unit *unit;
    enum { RANGES_ENDED, RANGES_SINGLE, RANGES_OLD_LIST, RANGES_LIST } state;
    uint64_t offset; /* of the list's next item */
    uint64_t base;
    uint64_t start, end;
};

struct dwarf_ranges dwarf_ranges_of(const struct dwarf_unit *unit, const struct dwarf_entry *entry);

/* Moves to the next range that holds any queries, and yields those. False at the end. */
bool dwarf_ranges_next(struct dwarf_ranges *ranges, struct queries queries,
                       struct query_span *span);

/* The queries in a range, paid for from the budget; none if its code was discarded. */
struct query_span dwarf_queries_within(const struct dwarf_file *file, struct queries queries,
                                       uint64_t start, uint64_t end);

#endif
