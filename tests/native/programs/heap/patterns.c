/* patterns ROUNDS SMALL LARGE: two call sites take turns. Every tenth large block is kept. */
#include "fixture.h"

static FRAME void take_small(size_t size)
{
    free(malloc(size));
}

static FRAME void take_large(size_t size, int is_kept)
{
    void *block = malloc(size);
    keep(block);
    if (!is_kept)
        free(block);
}

FRAME int main(int argc, char **argv)
{
    REQUIRE(argc == 4);
    long rounds = strtol(argv[1], NULL, 10);
    size_t small = strtoul(argv[2], NULL, 10);
    size_t large = strtoul(argv[3], NULL, 10);
    for (long round = 0; round < rounds; round++) {
        take_small(small);
        take_large(large, round % 10 == 0);
    }
    return 0;
}
