/* An allocator that never reuses memory and aborts on a block that is not its own. With -DUSER it
 * also has a function that calls it through the PLT. */
#include <stdatomic.h>
#include <string.h>

#include "fixture.h"

enum { HEADER = 16 };

static _Alignas(HEADER) char heap[32 << 20];
static _Atomic size_t used;

static int is_own(const char *block)
{
    return block >= heap && block < heap + sizeof heap;
}

static void *take(size_t size)
{
    size_t start = atomic_fetch_add(&used, HEADER + (size + HEADER - 1) / HEADER * HEADER);
    REQUIRE(start + HEADER + size <= sizeof heap);
    memcpy(heap + start, &size, sizeof size);
    return heap + start + HEADER;
}

FRAME void *malloc(size_t size)
{
    return take(size);
}

void *calloc(size_t count, size_t size)
{
    return take(count * size);
}

FRAME void free(void *block)
{
    REQUIRE(!block || is_own(block));
}

void *realloc(void *block, size_t size)
{
    size_t old_size = 0;
    REQUIRE(!block || is_own(block));
    if (!block)
        return take(size);
    memcpy(&old_size, (char *)block - HEADER, sizeof old_size);
    return memcpy(take(size), block, old_size < size ? old_size : size);
}

#ifdef USER
FRAME void use_own_heap(long size)
{
    void *block = malloc(size);
    REQUIRE(is_own(block));
    free(block);
}
#endif
