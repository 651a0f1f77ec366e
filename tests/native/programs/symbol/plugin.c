/* A plugin that leaks SIZE bytes from a function called NAME. All its builds have one layout. */
#include <stdlib.h>

#ifndef NAME
#define NAME leak
#define SIZE 1
#endif

static void *volatile leaked;

static __attribute__((noinline)) void NAME(void)
{
    leaked = malloc(SIZE);
}

void enter(void)
{
    NAME();
    __asm__ volatile("");
}
