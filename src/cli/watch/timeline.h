/* Live bytes and RSS over time, in a bounded number of points: dense at first, and thinned out as
 * the profile goes on. */
#ifndef CLI_WATCH_TIMELINE_H
#define CLI_WATCH_TIMELINE_H

#include "recording/kinds.h"

enum { TIMELINE_POINT_LIMIT = 512 };

/* All zeros is an empty one. */
struct timeline {
    struct timeline_point *points;
    size_t count;
    unsigned thinnings;
};

/* How long to wait for the next point. */
uint64_t timeline_gap_ns(const struct timeline *timeline);

/* The last point always is the newest; it makes way for the next until a gap has passed. */
void timeline_add(struct timeline *timeline, struct timeline_point point);

void timeline_release(struct timeline *timeline);

#endif
