/* Adds one recording's values to the profile: a row for each site and view, and the timed events.
 * Not for hooks or signal handlers. */
#ifndef REPORT_RESOLVE_ROWS_H
#define REPORT_RESOLVE_ROWS_H

#include "report/resolve/mark.h"
#include "report/resolve/sites.h"

struct row_importer {
    struct site_importer *sites;
    const struct baseline *baseline;
    struct mark *mark; /* has its end time, and gets the rest */
    uint64_t profile_start_ns;
};

void rows_import(struct row_importer *importer);

/* Fills the mark and adds nothing to a profile. */
void rows_only_mark(struct reader *reader, struct mark *mark);

#endif
