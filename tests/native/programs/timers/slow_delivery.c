/* For preloading into qemu-user itself, which calls sigorset between its two looks at a signal's
 * handler. This makes that moment a long one. */
#include <dlfcn.h>

#include "work.h"

static int (*real_sigorset)(sigset_t *, const sigset_t *, const sigset_t *);

static __attribute__((constructor)) void find_real(void)
{
    *(void **)&real_sigorset = dlsym(RTLD_NEXT, "sigorset");
}

int sigorset(sigset_t *result, const sigset_t *left, const sigset_t *right)
{
    int64_t end = clock_ns(CLOCK_THREAD_CPUTIME_ID) + MS / 2;
    while (clock_ns(CLOCK_THREAD_CPUTIME_ID) < end)
        continue;
    return real_sigorset(result, left, right);
}
