/* Allocates known amounts while the agent's files come and go. It waits for those, not for time. */
#include "work.h"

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

PLAY_ONE_OF(SCENARIO(outlasts_timeout), SCENARIO(outlasts_three_files),
            SCENARIO(has_child_that_loops), SCENARIO(burns), SCENARIO(naps),
            SCENARIO(loses_directory), SCENARIO(has_peak))
