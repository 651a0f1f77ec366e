/* Puts the ticks of cpu and wall into the recording. Safe in hooks and signal handlers. */
#ifndef EVENT_TIMER_RECORD_H
#define EVENT_TIMER_RECORD_H

#include "event/sample.h"

/* One sample, which stands for `count` of the event's intervals. */
struct ticks {
    enum event_kind event;
    enum activity activity;
    uint64_t count;
};

void record_ticks(struct lane *lane, struct site_entry *site, pid_t tid, struct ticks ticks);

/* Under [unsampled], and in the event's loss counter. A `tid` of 0 is no thread in particular. */
void record_unsampled(pid_t tid, struct ticks ticks);

/* The entry of any thread of this process, with its name; or 0. */
ref_t record_thread(struct lane *lane, pid_t tid);

/* These bring the name of a thread up to date, if it has samples. */
void record_name(pid_t tid);
void record_own_name(void);

/* Raises the counter and adds the sentence to every report. */
void record_trouble(enum counter counter, const char *sentence);

#endif
