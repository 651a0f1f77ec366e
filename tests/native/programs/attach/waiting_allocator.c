/* An allocator for one thread that waits for input inside one request, and must not be entered
 * meanwhile. It is built both as a library and into the program. */
#include "target.h"

enum { WAITING_SIZE = 77777, HEADER = 16 };

static _Alignas(HEADER) char heap[256 << 20];
static size_t used;

FRAME void *malloc(size_t size)
{
    static volatile bool is_inside;
    REQUIRE(!is_inside);
    if (size == WAITING_SIZE) {
        char byte;
        is_inside = true;
        REQUIRE(write(STDOUT_FILENO, "ready\n", 6) == 6 && read(STDIN_FILENO, &byte, 1) == 1);
        is_inside = false;
    }
    char *block = heap + used + HEADER;
    used += (size + 2 * HEADER - 1) / HEADER * HEADER;
    REQUIRE(used <= sizeof heap);
    memcpy(block - HEADER, &size, sizeof size);
    return block;
}

void free(void *ptr)
{
    (void)ptr;
}

void *calloc(size_t nmemb, size_t size)
{
    return malloc(nmemb * size);
}

void *realloc(void *ptr, size_t size)
{
    size_t old_size = 0;
    if (ptr)
        memcpy(&old_size, (char *)ptr - HEADER, sizeof old_size);
    void *moved = malloc(size);
    return ptr ? memcpy(moved, ptr, old_size < size ? old_size : size) : moved;
}
