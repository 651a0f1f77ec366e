/* The writers, one for each format. Each appends to `output` and works in the selection's arena.
 * Not for hooks or signal handlers. */
#ifndef REPORT_FORMATS_H
#define REPORT_FORMATS_H

#include "base/buffer.h"
#include "report/selection.h"

/* A comparison has two selections side by side: before, then after. */
enum { SIDE_LIMIT = 2 };

/* One column of values for each side. */
void collapsed_write(const struct selection *sides, size_t side_count, enum view view,
                     struct buffer *output);

void text_write(const struct selection *selection, struct buffer *output);

#endif
