/* Live bytes over time, in a fixed number of points whose spacing doubles whenever they run out.
 *
 * Points are added by heap samples, since there is no thread to do it. Beside each stands the
 * highest RSS so far: the current one is only in /proc, and a hook must not open a descriptor.
 * Safe in hooks and signal handlers. */
#ifndef RECORDING_TIMELINE_H
#define RECORDING_TIMELINE_H

#include "recording/recording.h"

void timeline_add_point(struct recording *recording, uint64_t now_ns);

static inline void timeline_advance(struct recording *recording, uint64_t now_ns)
{
    if (UNLIKELY(now_ns >= atomic_load_explicit(&recording->timeline.due_ns, memory_order_relaxed)))
        timeline_add_point(recording, now_ns);
}

#endif
