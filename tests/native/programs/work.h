/* Work that is measured in CPU time, so that a loaded machine changes no result. */
#ifndef WORK_H
#define WORK_H

#include <dirent.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "fixture.h"

enum { MS = 1000000 };

static inline int64_t clock_ns(clockid_t clock)
{
    struct timespec now;
    REQUIRE(clock_gettime(clock, &now) == 0);
    return now.tv_sec * 1000 * MS + now.tv_nsec;
}

/* Reads the CPU clock seldom. Each read lets the scheduler end a time slice between two of the
 * kernel's ticks, and on a busy machine the thread could then miss ten of them in a row. */
static __attribute__((unused)) FRAME void burn(int64_t ms)
{
    int64_t end = clock_ns(CLOCK_THREAD_CPUTIME_ID) + ms * MS;
    for (int64_t left; (left = end - clock_ns(CLOCK_THREAD_CPUTIME_ID)) > 0;) {
        int64_t earliest_end = clock_ns(CLOCK_MONOTONIC) + left;
        while (clock_ns(CLOCK_MONOTONIC) < earliest_end)
            for (int i = 0; i < 100000; i++)
                keep(&i);
    }
}

/* Fails on EINTR. */
static __attribute__((unused)) FRAME void nap(long ms)
{
    REQUIRE(nanosleep(&(struct timespec){ms / 1000, ms % 1000 * MS}, NULL) == 0);
}

static inline pthread_t spawn(void *(*routine)(void *), void *argument)
{
    pthread_t thread;
    REQUIRE(pthread_create(&thread, NULL, routine, argument) == 0);
    return thread;
}

static inline void join(pthread_t thread)
{
    REQUIRE(pthread_join(thread, NULL) == 0);
}

static inline void reap(pid_t child)
{
    int status;
    REQUIRE(child > 0 && waitpid(child, &status, 0) == child && status == 0);
}

static inline void mask_all_signals(int how)
{
    sigset_t all;
    sigfillset(&all);
    REQUIRE(pthread_sigmask(how, &all, NULL) == 0);
}

static inline int number_from(const char *variable)
{
    const char *text = getenv(variable);
    REQUIRE(text);
    return atoi(text);
}

static inline int count_entries(const char *path)
{
    DIR *directory = opendir(path);
    REQUIRE(directory);
    int count = 0;
    for (const struct dirent *entry; (entry = readdir(directory));)
        count += entry->d_name[0] != '.';
    closedir(directory);
    return count;
}

#endif
