/* A library whose functions allocate. Each takes one number. -DLEAK=NAME renames the first. */
#include <dlfcn.h>

#include "fixture.h"

#ifndef LEAK
#define LEAK leak
#endif

FRAME void LEAK(long size)
{
    keep(malloc(size));
}

FRAME void churn(long count)
{
    for (; count > 0; count--) {
        void *block = calloc(1, 10);
        keep(block);
        free(block);
    }
}

/* Only this library's own RUNPATH leads there. */
FRAME void open_by_bare_name(long size)
{
    void *inner = dlopen("libinner.so", RTLD_NOW);
    REQUIRE(inner);
    ((void (*)(long))dlsym(inner, "inner_leak"))(size);
}

/* For a caller in the agent, the next library would be another one. */
FRAME void call_next_leak(long size)
{
    void (*next)(long) = (void (*)(long))dlsym(RTLD_NEXT, "leak");
    REQUIRE(next && next != LEAK);
    next(size);
}
