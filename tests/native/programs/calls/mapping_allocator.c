/* An allocator that calls mmap and munmap under a plain mutex, for every block. */
#include "calls.h"

enum { HEADER = 64 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static size_t *header_of(void *block)
{
    return (size_t *)((char *)block - HEADER);
}

FRAME static void *map_block(size_t size)
{
    pthread_mutex_lock(&lock);
    char *start =
        mmap(NULL, size + HEADER, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    pthread_mutex_unlock(&lock);
    REQUIRE(start != MAP_FAILED);
    *header_of(start + HEADER) = size;
    return start + HEADER;
}

FRAME void *malloc(size_t size)
{
    return map_block(size);
}

void *calloc(size_t nmemb, size_t size)
{
    return map_block(nmemb * size);
}

void free(void *ptr)
{
    if (!ptr)
        return;
    pthread_mutex_lock(&lock);
    munmap(header_of(ptr), *header_of(ptr) + HEADER);
    pthread_mutex_unlock(&lock);
}

void *realloc(void *ptr, size_t size)
{
    void *block = map_block(size);
    if (ptr)
        memcpy(block, ptr, size < *header_of(ptr) ? size : *header_of(ptr));
    free(ptr);
    return block;
}
