#include "hook/mapped_path.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#include "base/sys.h"

/* A line is "START-END permissions offset device inode   PATH". */
static bool path_in_line(const char *line, uintptr_t address, char path[PATH_MAX])
{
    static const char deleted[] = " (deleted)";
    char *rest;
    uintptr_t start = strtoull(line, &rest, 16);
    uintptr_t end = *rest == '-' ? strtoull(rest + 1, &rest, 16) : 0;
    const char *name = strchr(rest, '/');
    if (address < start || address >= end || !name)
        return false;
    size_t length = strnlen(name, PATH_MAX - 1);
    if (length > strlen(deleted) && strcmp(name + length - strlen(deleted), deleted) == 0)
        length -= strlen(deleted);
    memcpy(path, name, length);
    path[length] = '\0';
    return true;
}

static bool search(int fd, uintptr_t address, char path[PATH_MAX])
{
    static char text[2 * PATH_MAX];
    size_t held = 0;
    for (;;) {
        long got = SYS_CALL(SYS_read, fd, text + held, sizeof text - held);
        if (got == -EINTR)
            continue;
        if (got <= 0)
            return false;
        char *line = text;
        char *end = text + held + got;
        for (char *stop; (stop = memchr(line, '\n', (size_t)(end - line))); line = stop + 1) {
            *stop = '\0';
            if (path_in_line(line, address, path))
                return true;
        }
        held = (size_t)(end - line);
        memmove(text, line, held);
    }
}

bool mapped_path_at(uintptr_t address, char path[PATH_MAX])
{
    /* The first is empty once the main thread has ended; qemu emulates only the first. */
    static const char *const lists[] = {"/proc/self/maps", "/proc/thread-self/maps"};
    bool is_found = false;
    for (size_t i = 0; i < COUNT_OF(lists) && !is_found; i++) {
        int fd = sys_open(lists[i], O_RDONLY, 0);
        if (fd >= 0) {
            is_found = search(fd, address, path);
            sys_close(fd);
        }
    }
    return is_found;
}
