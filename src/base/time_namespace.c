#include "base/time_namespace.h"

#include <fcntl.h>
#include <string.h>

#include "base/sys.h"

/* Reads the next number, whatever precedes it. */
static int64_t next_number(const char **cursor)
{
    const char *text = *cursor + strcspn(*cursor, "-0123456789");
    bool is_negative = *text == '-';
    int64_t value = 0;
    for (text += is_negative; *text >= '0' && *text <= '9'; text++)
        value = value * 10 + (*text - '0');
    *cursor = text;
    return is_negative ? -value : value;
}

/* The first line has the monotonic clock's name, seconds and nanoseconds. */
static bool read_childrens_offset(int64_t *offset_ns)
{
    char text[128];
    if (sys_read_file("/proc/self/timens_offsets", text, sizeof text) <= 0)
        return false;
    const char *cursor = text + strcspn(text, " ");
    *offset_ns = next_number(&cursor) * NS_PER_SECOND;
    *offset_ns += next_number(&cursor);
    return true;
}

/* Not so after unshare(CLONE_NEWTIME). */
static bool shares_childrens_namespace(void)
{
    char own[32] = {0}, childrens[sizeof own] = {0};
    SYS_CALL(SYS_readlinkat, AT_FDCWD, "/proc/self/ns/time", own, sizeof own);
    SYS_CALL(SYS_readlinkat, AT_FDCWD, "/proc/self/ns/time_for_children", childrens, sizeof own);
    return memcmp(own, childrens, sizeof own) == 0;
}

void time_namespace_follow(void)
{
    int64_t offset_ns;
    if (read_childrens_offset(&offset_ns) && offset_ns != sys_clock_offset_ns &&
        shares_childrens_namespace())
        sys_clock_offset_ns = offset_ns;
}

void time_namespace_undo_leap(uint64_t before_ns)
{
    int64_t leap_ns = (int64_t)(sys_monotonic_ns() - before_ns);
    if (leap_ns < 0 || leap_ns >= NS_PER_SECOND)
        sys_clock_offset_ns += leap_ns;
}
