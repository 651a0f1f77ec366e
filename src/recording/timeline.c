#include "recording/timeline.h"

#include <sys/resource.h>

#include "base/sys.h"

enum { FIRST_STEP_NS = 4 * NS_PER_MS };

static uint64_t highest_rss(void)
{
    struct rusage usage = {0};
    SYS_CALL(SYS_getrusage, RUSAGE_SELF, &usage);
    return (uint64_t)usage.ru_maxrss * 1024;
}

static void drop_every_other_point(struct recording *recording)
{
    for (size_t i = 0; i < TIMELINE_POINTS / 2; i++)
        recording->timeline.points[i] = recording->timeline.points[2 * i];
    recording->timeline.count = TIMELINE_POINTS / 2;
    recording->timeline.step_ns *= 2;
}

void timeline_add_point(struct recording *recording, uint64_t now_ns)
{
    /* Whoever moves the due time out of reach has the timeline to itself. */
    uint64_t due = atomic_load(&recording->timeline.due_ns);
    if (now_ns < due ||
        !atomic_compare_exchange_strong(&recording->timeline.due_ns, &due, UINT64_MAX))
        return;
    recording->timeline.step_ns = max_u64(recording->timeline.step_ns, FIRST_STEP_NS);
    if (recording->timeline.count == TIMELINE_POINTS)
        drop_every_other_point(recording);
    recording->timeline.points[recording->timeline.count] =
        (struct timeline_point){now_ns, recording_live_bytes(recording), highest_rss()};
    recording->timeline.count++;
    atomic_store(&recording->timeline.due_ns, now_ns + recording->timeline.step_ns);
}
