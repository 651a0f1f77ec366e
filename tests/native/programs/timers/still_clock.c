/* Moves from one wait to another while its CPU clock seems to stand still. In a virtual machine
 * that happens when the kernel sets stolen time against a short run. */
#include <hookprof.h>

#include "call_filter.h"
#include "work.h"

/* The clock of a given thread has a negative id. Reading one then succeeds and changes nothing. */
static void stop_thread_clocks(void)
{
    const struct instruction instructions[] = {
        {LOAD, 0, 0, CALL_NUMBER},        {IF_EQUAL, 0, 3, SYS_clock_gettime},
        {LOAD, 0, 0, FIRST_ARGUMENT_LOW}, {IF_AT_LEAST, 0, 1, 0x80000000},
        {RETURN, 0, 0, SKIP_AND_SUCCEED}, {RETURN, 0, 0, ALLOW},
    };
    filter_calls(instructions, sizeof instructions / sizeof *instructions, 0);
}

/* The two wait at the same address with the same stack pointer. */
FRAME void first(void)
{
    nap(200);
}

FRAME void second(void)
{
    nap(600);
}

static pthread_barrier_t gathering;

static void *gather(void *unused)
{
    pthread_barrier_wait(&gathering);
    return unused;
}

/* Threads that have gone must not make the rest wait longer for their turn. */
static void have_many_threads(void)
{
    enum { COUNT = 1000 };
    static pthread_t threads[COUNT];
    pthread_barrier_init(&gathering, NULL, COUNT);
    for (int i = 0; i < COUNT; i++)
        threads[i] = spawn(gather, NULL);
    for (int i = 0; i < COUNT; i++)
        join(threads[i]);
}

int main(void)
{
    stop_thread_clocks();
    REQUIRE(profiler_start("cpu") == 0);
    have_many_threads();
    REQUIRE(profiler_stop() == 0 && profiler_start("wall=5ms,file=out.collapsed") == 0);
    first();
    int64_t start_ns = clock_ns(CLOCK_MONOTONIC);
    second();
    printf("%lld\n", (long long)(clock_ns(CLOCK_MONOTONIC) - start_ns));
    return 0;
}
