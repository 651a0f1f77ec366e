/* Linked with churn.c: keeps 10 GB live, in 64 KB blocks that are never touched. */
#include <stdlib.h>

enum { BLOCK_SIZE = 64000, BLOCKS = 156250 };

static void *volatile last_block;

__attribute__((constructor)) static void fill_heap(void)
{
    for (int i = 0; i < BLOCKS; i++)
        if (!(last_block = malloc(BLOCK_SIZE)))
            abort();
}
