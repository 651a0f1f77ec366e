/* old_thread AGENT LIBRARY...: a thread from before the agent allocates while the libraries, which
 * have thread-local data, are loaded. Each of its calls must reach the allocator exactly once. */
#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

#include "fixture.h"

extern __attribute__((tls_model("initial-exec"))) __thread int calls_allowed;

static _Atomic int is_over;
static _Atomic long calls;

static FRAME void *allocate(void *unused)
{
    for (; !is_over; calls++) {
        calls_allowed = 1;
        free(malloc(10));
        calls_allowed = -1;
        sched_yield();
    }
    return unused;
}

int main(int argc, char **argv)
{
    pthread_t thread;
    REQUIRE(pthread_create(&thread, NULL, allocate, NULL) == 0);
    for (int i = 1; i < argc; i++) {
        REQUIRE(dlopen(argv[i], RTLD_NOW));
        for (long seen = calls; calls < seen + 2;)
            sched_yield();
    }
    is_over = 1;
    return pthread_join(thread, NULL);
}
