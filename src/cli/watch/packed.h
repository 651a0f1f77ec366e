/* A copy of mostly empty memory that keeps only what is not zero. The recording of a short process
 * is a few kilobytes strewn over hash tables of a megabyte. */
#ifndef CLI_WATCH_PACKED_H
#define CLI_WATCH_PACKED_H

#include "base/compiler.h"

/* All zeros is an empty one. */
struct packed {
    uint8_t *runs; /* each an offset, a length, and that many bytes */
    size_t runs_size;
    size_t size; /* unpacked */
};

/* Packs the first `size` bytes of a file, leaving its holes unread. False if memory runs out. */
bool packed_from_file(struct packed *packed, int fd, size_t size);

/* `memory` is `packed->size` bytes of zeros. */
void packed_expand(const struct packed *packed, uint8_t *memory);

/* Undoes packed_expand, touching no more than that did. */
void packed_erase(const struct packed *packed, uint8_t *memory);

void packed_release(struct packed *packed);

#endif
