/* Sites: the totals of all samples that share a stack, a thread, labels and a peer.
 *
 * A known site costs one hash of the stack and one search. Safe in hooks and signal handlers. */
#ifndef RECORDING_SITES_H
#define RECORDING_SITES_H

#include <sys/types.h>

#include "recording/recording.h"

struct site_query {
    struct site_identity identity;
    const frame_t *frames; /* at least one; leaf first */
    uint32_t depth;
    uint64_t stack_hash; /* or 0 if the caller does not have it */
    uint64_t key;        /* set by site_find */
};

uint64_t hash_stack(const frame_t *frames, uint32_t count);

void sites_init(struct recording *recording);

/* NULL if there is no such site yet. */
struct site_entry *site_find(struct recording *recording, struct site_query *query);

/* After site_find has failed. Without room it counts that, and returns the event's [overflow]. */
struct site_entry *site_add(struct recording *recording, const struct site_query *query);

/* The entry of a thread, or 0 for one that is not told apart. Unless `threads` was asked for, only
 * the first few are, so that a process that makes threads for ever does not fill the recording. */
ref_t recording_thread(struct recording *recording, pid_t tid);
/* The same, but it adds none. */
ref_t recording_find_thread(struct recording *recording, pid_t tid);

#endif
