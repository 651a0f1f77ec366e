/* A library that wraps pthread_mutex_lock alone, and says at exit whether it saw enough calls. */
#include <dlfcn.h>

#include "calls.h"

static _Atomic long calls;

int pthread_mutex_lock(pthread_mutex_t *mutex)
{
    static int (*_Atomic next)(pthread_mutex_t *);
    if (!next)
        next = (int (*)(pthread_mutex_t *))dlsym(RTLD_NEXT, "pthread_mutex_lock");
    calls++;
    return next(mutex);
}

__attribute__((destructor)) static void report(void)
{
    fprintf(stderr, "wrapped_calls %ld\n", calls);
}
