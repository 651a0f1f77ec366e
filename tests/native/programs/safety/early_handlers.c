/* A library whose fork handlers allocate, and whose exit handler and destructor free. */
#include <pthread.h>

#include "fixture.h"

static void *for_handler, *for_destructor;

static FRAME void in_childs_handler(void)
{
    keep(malloc(777));
}

static void at_exit(void)
{
    free(for_handler);
}

__attribute__((constructor)) static void on_load(void)
{
    pthread_atfork(NULL, NULL, in_childs_handler);
    atexit(at_exit);
}

__attribute__((destructor)) static void on_unload(void)
{
    free(for_destructor);
}

FRAME void allocate_until_exit(void)
{
    for_handler = malloc(300);
    for_destructor = malloc(500);
}
