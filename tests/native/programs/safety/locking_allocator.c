/* An allocator that maps memory under a lock, and aborts if it is entered again meanwhile. It hands
 * a freed block out again at once. The two variables make it do something at a bad moment. */
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>

#include "fixture.h"

int locking_allocator_signal;          /* raised with the lock held */
void (*locking_allocator_moved)(void); /* called when realloc has given up the old block */

enum { HEADER = 64, PAGE = 4096 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local __attribute__((tls_model("initial-exec"))) volatile int is_inside;
static char *spare;

static size_t *capacity_of(void *block)
{
    return (size_t *)((char *)block - HEADER);
}

static void enter(void)
{
    REQUIRE(!is_inside);
    is_inside = 1;
    pthread_mutex_lock(&lock);
}

static void leave(void)
{
    pthread_mutex_unlock(&lock);
    is_inside = 0;
}

static FRAME void *map_block(size_t size)
{
    char *start =
        mmap(NULL, HEADER + size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED)
        return NULL;
    *capacity_of(start + HEADER) = size;
    return start + HEADER;
}

static void *take(size_t size)
{
    if (size > PTRDIFF_MAX / 2) {
        errno = ENOMEM;
        return NULL;
    }
    enter();
    if (locking_allocator_signal)
        raise(locking_allocator_signal);
    char *block = spare && *capacity_of(spare) >= size ? spare : NULL;
    if (block)
        spare = NULL;
    else
        block = map_block(size > PAGE - HEADER ? size : PAGE - HEADER);
    leave();
    return block;
}

static void give_back(void *block)
{
    enter();
    if (spare)
        munmap(capacity_of(spare), HEADER + *capacity_of(spare));
    spare = block;
    leave();
}

void *malloc(size_t size)
{
    return take(size);
}

void *calloc(size_t count, size_t size)
{
    void *block = take(count * size);
    return block ? memset(block, 0, count * size) : NULL;
}

void free(void *block)
{
    if (block)
        give_back(block);
}

void *realloc(void *old, size_t size)
{
    void *block = take(size);
    if (!block || !old)
        return block;
    memcpy(block, old, size < *capacity_of(old) ? size : *capacity_of(old));
    give_back(old);
    if (locking_allocator_moved)
        locking_allocator_moved();
    return block;
}
