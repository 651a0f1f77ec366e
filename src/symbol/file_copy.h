/* A file's bytes in memory of our own, fetched as they are first needed.
 *
 * Reading a mapped file raises SIGBUS once somebody truncates it, which a host must be spared.
 * Here, what is fetched after the file changed is zeros. No descriptor stays open.
 * Not for hooks or signal handlers. */
#ifndef SYMBOL_FILE_COPY_H
#define SYMBOL_FILE_COPY_H

#include <sys/stat.h>

#include "base/arena.h"

struct file_copy {
    struct bytes image; /* as large as the file; zeros until fetched */
    const char *path;
    struct stat status;
    bool *is_fetched; /* for each chunk */
    bool is_stale;    /* a fetch failed, or found the file changed */
};

/* `status` is that of the regular file at `path`, which must outlive the copy. */
struct file_copy *file_copy_new(struct arena *arena, const char *path, const struct stat *status);

/* `part` lies in the image. */
void file_copy_fetch(struct file_copy *copy, struct bytes part);

/* The CRC-32 of the whole file, without keeping it in memory. */
uint32_t file_copy_crc32(struct arena *arena, struct file_copy *copy);

#endif
