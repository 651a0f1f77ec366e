#include "symbol/file_copy.h"

#include <fcntl.h>

#include "base/crc32.h"
#include "base/sys.h"

enum { CHUNK_SIZE = 16 << 10 };

struct file_copy *file_copy_new(struct arena *arena, const char *path, const struct stat *status)
{
    size_t size = (size_t)status->st_size;
    struct file_copy *copy = ARENA_NEW(arena, struct file_copy, 1);
    *copy = (struct file_copy){.image = {ARENA_NEW(arena, uint8_t, size), size},
                               .path = path,
                               .status = *status,
                               .is_fetched = ARENA_NEW(arena, bool, size / CHUNK_SIZE + 1)};
    return copy;
}

static bool is_unchanged(int fd, const struct stat *before)
{
    struct stat now = {0};
    return SYS_CALL(SYS_fstat, fd, &now) == 0 && now.st_dev == before->st_dev &&
           now.st_ino == before->st_ino && now.st_size == before->st_size &&
           now.st_mtim.tv_sec == before->st_mtim.tv_sec &&
           now.st_mtim.tv_nsec == before->st_mtim.tv_nsec;
}

static void read_or_zero(struct file_copy *copy, uint8_t *data, size_t size, uint64_t offset)
{
    int fd = copy->is_stale ? -1 : sys_open(copy->path, O_RDONLY | O_NONBLOCK, 0);
    size_t done = 0;
    for (long result = fd >= 0; done < size && result > 0; done += result > 0 ? (size_t)result : 0)
        result = SYS_CALL(SYS_pread64, fd, data + done, size - done, offset + done);
    if (done < size || !is_unchanged(fd, &copy->status)) {
        memset(data, 0, done);
        copy->is_stale = true;
    }
    if (fd >= 0)
        sys_close(fd);
}

void file_copy_fetch(struct file_copy *copy, struct bytes part)
{
    if (part.size == 0)
        return;
    size_t offset = (size_t)(part.data - copy->image.data);
    size_t end = (offset + part.size - 1) / CHUNK_SIZE + 1;
    for (size_t chunk = offset / CHUNK_SIZE; chunk < end; chunk++) {
        size_t start = chunk * CHUNK_SIZE;
        for (; chunk < end && !copy->is_fetched[chunk]; chunk++)
            copy->is_fetched[chunk] = true;
        size_t size = min_u64(chunk * CHUNK_SIZE, copy->image.size) - start;
        if (size > 0)
            read_or_zero(copy, (uint8_t *)copy->image.data + start, size, start);
    }
}

uint32_t file_copy_crc32(struct arena *arena, struct file_copy *copy)
{
    enum { WINDOW = 256 << 10 };
    uint8_t *window = ARENA_NEW(arena, uint8_t, WINDOW);
    uint32_t crc = 0;
    for (size_t offset = 0; offset < copy->image.size && !copy->is_stale; offset += WINDOW) {
        size_t size = min_u64(WINDOW, copy->image.size - offset);
        read_or_zero(copy, window, size, offset);
        crc = crc32_extend(crc, window, size);
    }
    return crc;
}
