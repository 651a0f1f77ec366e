/* Allocates known amounts while the agent's files come and go. It waits for those, not for time. */
#include <errno.h>
#include <sched.h>
#include <sys/syscall.h>

#include "scenario.h"

static void *volatile early, *volatile late;

FRAME void leak_early(void)
{
    early = malloc(1000);
}

FRAME void leak_late(void)
{
    late = malloc(500);
}

FRAME void churn(void)
{
    void *block = malloc(10);
    keep(block);
    free(block);
}

/* Prints the process's id and how often it called churn. */
static void churn_until_there_is(const char *path)
{
    long calls = 0;
    for (; access(path, F_OK) != 0; calls++, usleep(200))
        churn();
    printf("%d %ld\n", getpid(), calls);
}

FRAME void outlasts_timeout(void)
{
    leak_early();
    churn_until_there_is("out.collapsed");
    leak_late();
}

FRAME void outlasts_three_files(void)
{
    leak_early();
    churn_until_there_is("2.collapsed");
    leak_late();
}

FRAME void has_child_that_loops(void)
{
    pid_t child = fork();
    if (child != 0) {
        reap(child);
        return;
    }
    char path[64];
    snprintf(path, sizeof path, "2.%d.collapsed", getpid());
    churn_until_there_is(path);
}

FRAME void burns(void)
{
    burn(400);
}

FRAME void naps(void)
{
    leak_early();
    nap(500);
}

FRAME void loses_directory(void)
{
    while (rename("series", "away") != 0)
        nap(1);
    naps();
    REQUIRE(rename("away", "series") == 0);
}

FRAME void spike(void)
{
    void *block = malloc(100000);
    keep(block);
    free(block);
}

FRAME void has_peak(void)
{
    leak_early();
    spike();
    leak_late();
}

FRAME void afterwards(void)
{
    nap(100);
}

/* Gives up the capability to change groups, and makes sure that it is gone. */
FRAME void drops_capability(void)
{
    enum { VERSION_3 = 0x20080522, MAY_SET_GROUPS = 1 << 6 };
    int header[] = {VERSION_3, 0};
    uint32_t sets[6];
    nap(200);
    REQUIRE(syscall(SYS_capget, header, sets) == 0);
    sets[0] &= ~(uint32_t)MAY_SET_GROUPS;
    REQUIRE(syscall(SYS_capset, header, sets) == 0);
    for (int i = 0; i < 2; i++)
        REQUIRE(setgid(getgid() + 1) == -1 && errno == EPERM);
    afterwards();
}

/* CLONE_THREAD changes nothing, but like CLONE_NEWUSER it needs a single thread. */
FRAME void needs_to_be_alone(void)
{
    nap(200);
    for (int i = 0; i < 3; i++)
        REQUIRE(unshare(CLONE_THREAD) == 0);
    afterwards();
}

FRAME void is_alone_before_timeout(void)
{
    REQUIRE(unshare(CLONE_THREAD) == 0);
    outlasts_timeout();
}

PLAY_ONE_OF(SCENARIO(drops_capability), SCENARIO(needs_to_be_alone),
            SCENARIO(is_alone_before_timeout), SCENARIO(outlasts_timeout),
            SCENARIO(outlasts_three_files), SCENARIO(has_child_that_loops), SCENARIO(burns),
            SCENARIO(naps), SCENARIO(loses_directory), SCENARIO(has_peak))
