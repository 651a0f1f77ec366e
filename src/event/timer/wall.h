/* Elapsed time, of every thread on the roster, without interrupting any.
 *
 * Once an interval a thread of our own looks at each. A blocked one is walked from the place that
 * /proc gives, and the walk counts only if its CPU clock stood still meanwhile. A running one owes
 * the tick to the next signal of its CPU timer, which brings the stack. */
#ifndef EVENT_WALL_H
#define EVENT_WALL_H

#include <stdatomic.h>

#include "base/compiler.h"

/* All that the calling thread does, for as long as `*shift` is `own_shift`; sys_wake on `shift`
 * tells it of a change. It leaves the process's table of descriptors for good. */
void wall_watch(const _Atomic uint32_t *shift, uint32_t own_shift, uint64_t interval_ns);

#endif
