/* The functions that jemalloc, tcmalloc and mimalloc have under names of their own. */
#include "entry_points.h"

#if defined JEMALLOC
#include <jemalloc/jemalloc.h>

CASE(mallocx, 307, dallocx(kept(mallocx(307, 0)), 0))
CASE(rallocx, 311 + 70001, sdallocx(kept(rallocx(kept(mallocx(311, 0)), 70001, 0)), 70001, 0))
CASE(xallocx, 313 + 317, void *block = kept(mallocx(313, 0));
     REQUIRE(xallocx(block, 317, 0, 0) >= 317); dallocx(block, 0))
#elif defined TCMALLOC
void *tc_malloc(size_t size);
void *tc_calloc(size_t count, size_t size);
void *tc_realloc(void *block, size_t size);
void *tc_memalign(size_t alignment, size_t size);
int tc_posix_memalign(void **block, size_t alignment, size_t size);
void tc_free(void *block);
void tc_cfree(void *block);
void tc_free_sized(void *block, size_t size);

CASE(tc_malloc, 331, tc_free_sized(kept(tc_malloc(331)), 331))
CASE(tc_realloc, 2 * 337 + 70001, tc_free(kept(tc_realloc(kept(tc_calloc(2, 337)), 70001))))
CASE(tc_memalign, 347, tc_cfree(kept(tc_memalign(64, 347))))
CASE(tc_posix_memalign, 349, void *block; REQUIRE(tc_posix_memalign(&block, 64, 349) == 0);
     tc_free(block))
#elif defined MIMALLOC
void *mi_malloc(size_t size);
void *mi_zalloc(size_t size);
void *mi_calloc(size_t count, size_t size);
void *mi_realloc(void *block, size_t size);
void *mi_malloc_aligned(size_t size, size_t alignment);
void *mi_zalloc_aligned(size_t size, size_t alignment);
void *mi_realloc_aligned(void *block, size_t size, size_t alignment);
void mi_free(void *block);
void mi_free_size(void *block, size_t size);
void mi_free_aligned(void *block, size_t alignment);
void mi_free_size_aligned(void *block, size_t size, size_t alignment);

CASE(mi_malloc, 353, mi_free_size(kept(mi_malloc(353)), 353))
CASE(mi_zalloc, 359, mi_free(kept(mi_zalloc(359))))
CASE(mi_realloc, 2 * 367 + 70001, mi_free(kept(mi_realloc(kept(mi_calloc(2, 367)), 70001))))
CASE(mi_malloc_aligned, 373, mi_free_size_aligned(kept(mi_malloc_aligned(373, 64)), 373, 64))
CASE(mi_realloc_aligned, 379 + 70001,
     mi_free_aligned(kept(mi_realloc_aligned(kept(mi_zalloc_aligned(379, 64)), 70001, 64)), 64))
#endif

int main(void)
{
    return 0;
}
