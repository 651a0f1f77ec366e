/* A library that the chaos program opens and closes. It has thread-local data and a destructor. */
#include "fixture.h"

static _Thread_local volatile int calls;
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
