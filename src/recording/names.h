/* The entries that hold text: each function finds or adds one, and returns 0 or NULL if there is
 * no room. Text is cut at TEXT_LIMIT bytes. Safe in hooks and signal handlers. */
#ifndef RECORDING_NAMES_H
#define RECORDING_NAMES_H

#include "recording/recording.h"

ref_t recording_text(struct recording *recording, const char *text, size_t length);

/* A sentence for the reader of every report. Returns whether it is new. */
bool recording_warn(struct recording *recording, const char *sentence);

/* A runtime's frame. `function` and `file` are texts; `file` may be 0. Without room, or without a
 * function, the frame is [overflow]. */
frame_t recording_named_frame(struct recording *recording, ref_t function, ref_t file,
                              uint32_t line);

ref_t recording_labels(struct recording *recording, const struct label_refs *labels,
                       uint16_t count);

/* A counter that the host named. */
_Atomic uint64_t *recording_named_counter(struct recording *recording, ref_t name);

#endif
