#include "cli/watch/timeline.h"

#include <stdlib.h>

#include "base/sys.h"

static uint64_t least_gap_ns(const struct timeline *timeline)
{
    const uint64_t first_gap_ns = 5 * NS_PER_MS;
    return first_gap_ns << timeline->thinnings;
}

uint64_t timeline_gap_ns(const struct timeline *timeline)
{
    /* Waking up to read /proc every 5 ms would take 2% of a core. */
    enum { SHARE_OF_AGE = 24 };
    const struct timeline_point *points = timeline->points;
    uint64_t age_ns = timeline->count ? points[timeline->count - 1].time_ns - points[0].time_ns : 0;
    return max_u64(least_gap_ns(timeline), age_ns / SHARE_OF_AGE);
}

/* Of each pair, the higher point stays, so that no peak that was seen is lost. */
static void thin_out(struct timeline *timeline)
{
    timeline->count /= 2;
    for (size_t i = 1; i < timeline->count; i++) {
        const struct timeline_point *pair = &timeline->points[2 * i];
        bool second_is_higher = pair[1].live_bytes != pair[0].live_bytes
                                    ? pair[1].live_bytes > pair[0].live_bytes
                                    : pair[1].rss_bytes > pair[0].rss_bytes;
        timeline->points[i] = pair[second_is_higher];
    }
    timeline->thinnings++;
}

void timeline_add(struct timeline *timeline, struct timeline_point point)
{
    size_t count = timeline->count;
    if (count >= 2 && timeline->points[count - 1].time_ns - timeline->points[count - 2].time_ns <
                          least_gap_ns(timeline)) {
        /* A point stands for the gap after it, so it takes over a peak that makes way. */
        struct timeline_point *settled = &timeline->points[count - 2], *last = settled + 1;
        if (count > 2 && last->live_bytes > settled->live_bytes)
            *settled = (struct timeline_point){settled->time_ns, last->live_bytes, last->rss_bytes};
        *last = point;
        return;
    }
    if (count == TIMELINE_POINT_LIMIT) {
        thin_out(timeline);
    } else if ((count & (count - 1)) == 0) {
        /* The room doubles at each power of two, since most processes are short. */
        void *grown = realloc(timeline->points, max_u64(2 * count, 1) * sizeof point);
        if (!grown)
            return;
        timeline->points = grown;
    }
    timeline->points[timeline->count++] = point;
}

void timeline_release(struct timeline *timeline)
{
    free(timeline->points);
    *timeline = (struct timeline){0};
}
