/* A library that the chaos program opens and closes. It has thread-local data and a destructor. */
#include "fixture.h"

/* Debian's glibc for aarch64 cross builds has bug 29039: with no agent loaded, it crashes when a
 * library with thread-local data takes the place of a closed one. */
#ifdef __aarch64__
static _Atomic int calls;
#else
static _Thread_local volatile int calls;
#endif
static void *kept;

__attribute__((constructor)) static void on_load(void)
{
    kept = malloc(48);
}

__attribute__((destructor)) static void on_unload(void)
{
    free(kept);
}

FRAME void plugin_work(void)
{
    for (size_t size = 1; size < 4000; size *= 2) {
        void *block = calloc(1, size);
        REQUIRE(block);
        calls++;
        free(block);
    }
}
