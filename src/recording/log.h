/* The bounded log of timed events, kept only for JFR output. When it is full, new events are
 * counted and dropped. Safe in hooks and signal handlers. */
#ifndef RECORDING_LOG_H
#define RECORDING_LOG_H

#include "recording/recording.h"

void log_init(struct recording *recording);

static inline bool log_is_kept(const struct recording *recording)
{
    return recording->log_chunks > 0;
}

/* Only if the log is kept. */
void log_append(struct recording *recording, const struct timed_event *event);

/* Frees the room of the events before `position`, once they are in a file. */
void log_discard_before(struct recording *recording, uint64_t position);

#endif
