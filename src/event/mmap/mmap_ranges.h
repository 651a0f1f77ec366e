/* An ordered set of address ranges that do not overlap: a treap inside the recording.
 *
 * For one thread at a time. It neither recurses nor allocates, so it is safe in hooks and signal
 * handlers. A range's bounds may be narrowed while it is in the set. */
#ifndef EVENT_MMAP_RANGES_H
#define EVENT_MMAP_RANGES_H

#include "recording/recording.h"

struct range {
    uint64_t start;
    uint64_t end;
    ref_t lower; /* outside a set, the next of a list */
    ref_t higher;

    /* The user's. */
    uint64_t ticket;
    ref_t site;
    int32_t pieces;
};

static inline struct range *range_at(struct recording *recording, ref_t ref)
{
    return ref ? recording_at(recording, ref) : NULL;
}

/* The range that holds `address`, or else the next one above it; NULL if there is none. */
struct range *ranges_from(struct recording *recording, ref_t root, uint64_t address);

void ranges_insert(struct recording *recording, ref_t *root, struct range *range);
void ranges_remove(struct recording *recording, ref_t *root, const struct range *range);

#endif
