/* Aborts if the allocator is called for a thread that the program says is already in it. */
#include "fixture.h"

void *__libc_malloc(size_t size);
void *__libc_realloc(void *block, size_t size);

__attribute__((tls_model("initial-exec"))) __thread int calls_allowed = -1;

void *malloc(size_t size)
{
    REQUIRE(calls_allowed < 0 || calls_allowed-- > 0);
    return __libc_malloc(size);
}

void *realloc(void *block, size_t size)
{
    REQUIRE(calls_allowed < 0 || calls_allowed-- > 0);
    return __libc_realloc(block, size);
}
