/* CASE(name, bytes, statements) runs the statements in a function of that name, and prints how
 * many bytes they ask for. Each case frees what it takes. */
#ifndef ENTRY_POINTS_H
#define ENTRY_POINTS_H

#include "fixture.h"

static inline void *kept(void *block)
{
    REQUIRE(block);
    keep(block);
    return block;
}

#define CASE(name, bytes, ...)                                \
    static FRAME void by_##name(void)                         \
    {                                                         \
        __VA_ARGS__;                                          \
    }                                                         \
    __attribute__((constructor)) static void run_##name(void) \
    {                                                         \
        for (int round = 0; round < 3; round++)               \
            by_##name();                                      \
        printf("by_%s %d\n", #name, 3 * (bytes));             \
    }

#endif
