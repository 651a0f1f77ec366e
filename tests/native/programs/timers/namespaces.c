/* Programs that wait in a time namespace of their own, whose clock is $OFFSET seconds ahead. */
#include <fcntl.h>
#include <sched.h>

#include "scenario.h"

enum { NEW_TIME = 0x80 };

static void make_namespace_for_children(void)
{
    REQUIRE(unshare(CLONE_NEWUSER | NEW_TIME) == 0);
    int offsets = open("/proc/self/timens_offsets", O_WRONLY);
    REQUIRE(dprintf(offsets, "monotonic %s 0", getenv("OFFSET")) > 0);
    close(offsets);
}

FRAME void inside(void)
{
    nap(300);
}

FRAME void enters(void)
{
    make_namespace_for_children();
    REQUIRE(setns(open("/proc/self/ns/time_for_children", O_RDONLY), NEW_TIME) == 0);
    inside();
}

FRAME void enters_another_kind(void)
{
    REQUIRE(unshare(CLONE_NEWUSER | CLONE_NEWUTS) == 0);
    REQUIRE(setns(open("/proc/self/ns/uts", O_RDONLY), 0) == 0);
    inside();
}

FRAME void has_child_inside(void)
{
    make_namespace_for_children();
    pid_t child = fork();
    if (child == 0) {
        inside();
        exit(0);
    }
    reap(child);
}

PLAY_ONE_OF(SCENARIO(inside), SCENARIO(enters), SCENARIO(enters_another_kind),
            SCENARIO(has_child_inside))
