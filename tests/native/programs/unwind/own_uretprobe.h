/* Has the kernel put a uretprobe on one of this program's functions, for this thread only. */
#ifndef UNWIND_OWN_URETPROBE_H
#define UNWIND_OWN_URETPROBE_H

#include <sys/syscall.h>
#include <unistd.h>

#include "shown_walk.h"

/* The start of the kernel's perf_event_attr, for which musl-gcc has no header. */
struct probe_attributes {
    uint32_t type;
    uint32_t size;
    uint64_t is_return_probe;
    uint64_t unused[5];
    const char *path;
    uint64_t file_offset;
};

/* False if the kernel has no uprobes or this user may not use them. */
static inline bool probe_returns_of(void (*function)(void))
{
    char text[16] = "";
    FILE *type = fopen("/sys/bus/event_source/devices/uprobe/type", "r");
    if (!type)
        return false;
    REQUIRE(fgets(text, sizeof text, type) && fclose(type) == 0);
    struct probe_attributes attributes = {
        .type = (uint32_t)strtoul(text, NULL, 10),
        .size = sizeof attributes,
        .is_return_probe = true,
        .path = "/proc/self/exe",
        .file_offset = (uintptr_t)function - loaded_modules[0].start,
    };
    return syscall(SYS_perf_event_open, &attributes, 0, -1, -1, 0) >= 0;
}

#endif
