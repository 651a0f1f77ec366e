/* Adds what a recording says about its process as a whole: name, memory over time, counters and
 * warnings. Not for hooks or signal handlers. */
#ifndef REPORT_RESOLVE_PROCESS_H
#define REPORT_RESOLVE_PROCESS_H

#include "report/resolve/mark.h"
#include "report/resolve/reader.h"
#include "report/resolve/resolve.h"

struct time_span {
    uint64_t start_ns;
    uint64_t end_ns;
};

/* `span` runs from the profile's start to this recording's end. */
void process_import(struct profile *profile, struct reader *reader,
                    const struct recording_source *source, struct time_span span);

/* Gives a new profile the built-in counters, at zero. */
void counters_begin(struct arena *arena, struct profile *profile);

/* After all other reading, since that is when damage is found. */
void counters_import(struct profile *profile, struct reader *reader, const struct mark *then,
                     const struct mark *now);

#endif
