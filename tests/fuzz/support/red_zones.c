/* AddressSanitizer takes an arena for one block. The linker sends its callers here, so that the
 * bytes after each array are out of bounds too. */
#include <sanitizer/asan_interface.h>

#include "base/arena.h"

void *__real_arena_array(struct arena *arena, size_t count, size_t size);
void __real_sys_unmap(const void *start, size_t size);

void *__wrap_arena_array(struct arena *arena, size_t count, size_t size)
{
    enum { RED_ZONE = 64 };
    size_t total;
    if (__builtin_mul_overflow(count, size, &total) || total > PTRDIFF_MAX)
        return __real_arena_array(arena, count, size);
    uint8_t *array = __real_arena_array(arena, total + RED_ZONE, 1);
    __asan_poison_memory_region(array + total, RED_ZONE);
    return array;
}

void __wrap_sys_unmap(const void *start, size_t size)
{
    __asan_unpoison_memory_region(start, size);
    __real_sys_unmap(start, size);
}
