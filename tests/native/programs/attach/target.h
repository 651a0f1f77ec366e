/* What the programs that get attached to share. Each says "ready", checks itself for as long as it
 * runs, and on SIGTERM says "unharmed" and ends. */
#ifndef ATTACH_TARGET_H
#define ATTACH_TARGET_H

#include <errno.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "fixture.h"

/* No call sets errno to this. */
enum { ERRNO_MARK = 4321 };

static volatile sig_atomic_t is_ending;

static inline void note_ending(int signal)
{
    (void)signal;
    is_ending = true;
}

static inline void say(const char *line)
{
    puts(line);
    fflush(stdout);
}

static inline void handle(int signal, void (*handler)(int))
{
    struct sigaction action = {.sa_handler = handler};
    REQUIRE(sigaction(signal, &action, NULL) == 0);
}

static inline void block(int signal)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, signal);
    REQUIRE(sigprocmask(SIG_BLOCK, &signals, NULL) == 0);
}

static inline void begin(void)
{
    handle(SIGTERM, note_ending);
    block(SIGUSR2);
    say("ready");
    errno = ERRNO_MARK;
}

static inline int finish(void)
{
    sigset_t blocked;
    sigprocmask(SIG_BLOCK, NULL, &blocked);
    REQUIRE(sigismember(&blocked, SIGUSR2) && !sigismember(&blocked, SIGHUP));
    say("unharmed");
    return 0;
}

static inline int64_t now_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

FRAME static void allocate_one(void)
{
    void *block = malloc(100);
    keep(block);
    free(block);
}

/* Sleeps and allocates in turn. No sleep may fail or end early. */
FRAME static int sleep_until_the_end(void)
{
    enum { NAP_US = 5000 };
    for (errno = ERRNO_MARK; !is_ending; allocate_one()) {
        int64_t began = now_us();
        int result = nanosleep(&(struct timespec){.tv_nsec = NAP_US * 1000}, NULL);
        REQUIRE(is_ending || (result == 0 && errno == ERRNO_MARK && now_us() - began >= NAP_US));
    }
    return finish();
}

#endif
