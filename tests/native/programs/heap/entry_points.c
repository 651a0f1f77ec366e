/* Every way that C has to allocate. */
#include "entry_points.h"

#include <malloc.h>
#include <stdint.h>
#include <string.h>

CASE(malloc, 101, free(kept(malloc(101))))
CASE(calloc, 7 * 103, free(kept(calloc(7, 103))))
CASE(realloc, 107 + 200003, free(kept(realloc(kept(realloc(NULL, 107)), 200003))))
CASE(reallocarray, 3 * 109 + 5 * 113,
     free(kept(reallocarray(kept(reallocarray(NULL, 3, 109)), 5, 113))))
CASE(posix_memalign, 127, void *block; REQUIRE(posix_memalign(&block, 64, 127) == 0); free(block))
CASE(aligned_alloc, 64 * 131, free(kept(aligned_alloc(64, 64 * 131))))
CASE(memalign, 137, free(kept(memalign(128, 137))))
CASE(valloc, 139, free(kept(valloc(139))))
#if defined __GLIBC__ && !defined NO_PVALLOC
CASE(pvalloc, 149, free(kept(pvalloc(149))))
#endif

/* An absolute relocation, as in a library's table of callbacks. */
static struct {
    void *(*take)(size_t);
    void (*give_back)(void *);
} volatile table = {malloc, free};
CASE(table, 151, table.give_back(kept(table.take(151))))

/* In a non-PIE program this makes a PLT stub the address of malloc for the whole process. */
CASE(address, 157, void *(*volatile take)(size_t) = malloc;
     void (*volatile give_back)(void *) = free; give_back(kept(take(157))))

/* A failed call counts for nothing, and a failed realloc leaves the block as it was. */
static volatile size_t too_much = PTRDIFF_MAX;
CASE(failure, 163, void *block = kept(malloc(163)); REQUIRE(!malloc(too_much));
     REQUIRE(!calloc(too_much, 4)); REQUIRE(!realloc(block, too_much)); free(block))

int main(void)
{
    return 0;
}
