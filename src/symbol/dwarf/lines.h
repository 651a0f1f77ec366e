/* A unit's line table, in any version from 2 to 5. The table is run once and never stored.
 * Not for hooks or signal handlers. */
#ifndef SYMBOL_DWARF_LINES_H
#define SYMBOL_DWARF_LINES_H

#include "symbol/dwarf/unit.h"
#include "symbol/queries.h"

struct dwarf_lines;

/* All zeros is unknown. */
struct dwarf_position {
    uint32_t file; /* an index into the table's files */
    uint32_t line;
    bool is_known;
};

/* A missing or damaged table knows no positions and no files. */
struct dwarf_lines *dwarf_lines_open(const struct dwarf_unit *unit);

/* Fills in the unknown ones among `positions`, one for each query, that the table covers. */
void dwarf_lines_find(const struct dwarf_lines *lines, struct queries queries,
                      struct dwarf_position *positions);

/* The path of a file, joined with its directory; or NULL. */
const char *dwarf_lines_path(struct dwarf_lines *lines, uint32_t file);

#endif
