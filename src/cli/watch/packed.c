#include "cli/watch/packed.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/cursor.h"

enum { GRAIN = 16, CHUNK_SIZE = 64 << 10 };

struct run {
    uint64_t offset;
    uint64_t length;
};

static bool is_blank(const uint8_t *grain)
{
    static const uint8_t zeros[GRAIN];
    return memcmp(grain, zeros, GRAIN) == 0;
}

static bool append_run(struct packed *packed, size_t *capacity, struct run run, const uint8_t *data)
{
    size_t needed = packed->runs_size + sizeof run + run.length;
    if (needed > *capacity) {
        void *grown = realloc(packed->runs, 2 * needed);
        if (!grown)
            return false;
        packed->runs = grown;
        *capacity = 2 * needed;
    }
    memcpy(packed->runs + packed->runs_size, &run, sizeof run);
    memcpy(packed->runs + packed->runs_size + sizeof run, data, run.length);
    packed->runs_size = needed;
    return true;
}

static bool pack_chunk(struct packed *packed, size_t *capacity, int fd, struct run part)
{
    uint8_t chunk[CHUNK_SIZE + GRAIN];
    if (pread(fd, chunk, part.length, (off_t)part.offset) != (ssize_t)part.length)
        return false;
    memset(chunk + part.length, 0, GRAIN);
    for (size_t start = 0, end; start < part.length; start = end + GRAIN) {
        for (end = start; end < part.length && !is_blank(chunk + end);)
            end += GRAIN;
        struct run run = {part.offset + start, min_u64(end, part.length) - start};
        if (run.length > 0 && !append_run(packed, capacity, run, chunk + start))
            return false;
    }
    return true;
}

/* The next stretch at or after `offset` that may hold data; an empty one at the end. */
static struct run next_data(int fd, uint64_t offset, uint64_t size)
{
    off_t start = lseek(fd, (off_t)offset, SEEK_DATA);
    if (start < 0)
        return (struct run){offset, errno == ENXIO ? 0 : size - offset};
    uint64_t end = min_u64((uint64_t)lseek(fd, start, SEEK_HOLE), size);
    return (struct run){(uint64_t)start, end > (uint64_t)start ? end - (uint64_t)start : 0};
}

bool packed_from_file(struct packed *packed, int fd, size_t size)
{
    *packed = (struct packed){.size = size};
    size_t capacity = 0;
    for (struct run data = next_data(fd, 0, size); data.length > 0;) {
        struct run part = {data.offset, min_u64(data.length, CHUNK_SIZE)};
        if (!pack_chunk(packed, &capacity, fd, part)) {
            packed_release(packed);
            return false;
        }
        data = (struct run){data.offset + part.length, data.length - part.length};
        if (data.length == 0)
            data = next_data(fd, data.offset, size);
    }
    void *fitted = packed->runs_size > 0 ? realloc(packed->runs, packed->runs_size) : NULL;
    if (fitted)
        packed->runs = fitted;
    return true;
}

static const uint8_t *next_run(struct cursor *runs, struct run *run)
{
    run->offset = cursor_u64(runs);
    run->length = cursor_u64(runs);
    return runs->failed ? NULL : cursor_take(runs, run->length);
}

void packed_expand(const struct packed *packed, uint8_t *memory)
{
    struct cursor runs = cursor_over(packed->runs, packed->runs_size);
    struct run run;
    for (const uint8_t *data; (data = next_run(&runs, &run));)
        memcpy(memory + run.offset, data, run.length);
}

void packed_erase(const struct packed *packed, uint8_t *memory)
{
    struct cursor runs = cursor_over(packed->runs, packed->runs_size);
    for (struct run run; next_run(&runs, &run);)
        memset(memory + run.offset, 0, run.length);
}

void packed_release(struct packed *packed)
{
    free(packed->runs);
    *packed = (struct packed){0};
}
