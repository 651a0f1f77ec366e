/* The heap's sums: for each site, for the process, and as they were at the peak.
 *
 * Copying every site at each new maximum would cost too much. Instead a new maximum begins an
 * epoch, and a site that has not changed since then copies its own live amount just before it
 * does. Each lane holds back a few kilobytes from the process's sum, so with several threads the
 * moment of the peak is known to within that much. Safe in hooks and signal handlers. */
#ifndef RECORDING_HEAP_TOTALS_H
#define RECORDING_HEAP_TOTALS_H

#include "recording/lane.h"

/* `is_owner`: the site is the calling thread's own, and that is not in a nested sample. */

/* A block that is in the live table. */
void heap_totals_add(const struct lane *lane, struct site_entry *site, struct amount amount,
                     bool is_owner);
void heap_totals_release(const struct lane *lane, struct site_entry *site, struct amount amount,
                         bool is_owner);

/* A block whose free will not be seen. */
void heap_totals_add_untracked(struct site_entry *site, struct amount amount, bool is_owner);

/* What the site had live at the recording's peak. */
static inline struct amount site_at_peak(const struct site_entry *site, uint64_t peak_epoch)
{
    bool has_changed = atomic_load_explicit(&site->peak.epoch, memory_order_acquire) == peak_epoch;
    return has_changed ? amount_load(&site->peak.amount) : site_outstanding(site);
}

#endif
