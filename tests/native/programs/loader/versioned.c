/* A library with two versions of one hooked function, whose blocks tell which was called.
 * With -DUSER, a library that asks for the old one. */
#include "fixture.h"

#ifdef USER
void *old_mallocx(size_t size, int flags);
__asm__(".symver old_mallocx, mallocx@OLD");

FRAME void use_old_version(long size)
{
    REQUIRE(*(char *)old_mallocx(size, 0) == 'o');
}
#else
static char old_block[] = "old", new_block[] = "new";

void *old_mallocx(void)
{
    return old_block;
}

void *new_mallocx(void)
{
    return new_block;
}

__asm__(".symver old_mallocx, mallocx@OLD\n.symver new_mallocx, mallocx@@NEW");
#endif
