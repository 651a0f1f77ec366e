/* A preloaded malloc that is only a jump to another hooked function. */
#include <stdlib.h>

void *malloc(size_t size)
{
    return aligned_alloc(16, size);
}
