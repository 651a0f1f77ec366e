/* Preloaded into a program with one thread, walks its stack at each malloc with the unwinder that
 * WALK_WITH names, and prints at exit the nanoseconds a frame: over all walks, the cold ones
 * included, and of the median walk. */
#include <stdio.h>
#include <string.h>

#include "walk_methods.h"

enum {
    STEPS_A_NANOSECOND = 20,
    HISTOGRAM_SIZE = 100 * STEPS_A_NANOSECOND,
    DESCHEDULED_NS = 500000, /* no walk takes this long */
};

void *__libc_malloc(size_t size);

static const char *name;
static unwinder *unwind;
static uint64_t clock_cost = UINT64_MAX;
static uint64_t walks;
static uint64_t frames;
static uint64_t nanoseconds;
static uint64_t histogram[HISTOGRAM_SIZE];

ALWAYS_INLINE uint64_t time_walk(unwinder *with, uint32_t *count)
{
    uint64_t start = now_ns();
    *count = with();
    return now_ns() - start;
}

EXPORT void *malloc(size_t size)
{
    unwinder *with = unwind;
    if (with) {
        uint32_t count;
        unwind = NULL;
        uint64_t elapsed = max_u64(time_walk(with, &count), clock_cost) - clock_cost;
        unwind = with;
        if (elapsed < DESCHEDULED_NS && count > 0) {
            walks++;
            frames += count;
            nanoseconds += elapsed;
            histogram[min_u64(elapsed * STEPS_A_NANOSECOND / count, HISTOGRAM_SIZE - 1)]++;
        }
    }
    return __libc_malloc(size);
}

__attribute__((constructor)) static void start(void)
{
    uint32_t count;
    for (int i = 0; i < 1000; i++)
        clock_cost = min_u64(clock_cost, time_walk(by_nothing, &count));
    name = getenv("WALK_WITH");
    if (!name || !publish_loaded_modules(true))
        abort();
    unwind = strcmp(name, "libunwind") == 0 ? by_libunwind : by_hookprof;
}

__attribute__((destructor)) static void report(void)
{
    unwind = NULL;
    size_t median = 0;
    for (uint64_t below = histogram[0]; below < walks / 2; below += histogram[median])
        median++;
    printf("%-10s %8.0f walks of %3.0f frames: %6.2f ns a frame in all, median %5.2f\n", name,
           (double)walks, (double)frames / (double)walks, (double)nanoseconds / (double)frames,
           (double)median / STEPS_A_NANOSECOND);
    fflush(stdout);
}
