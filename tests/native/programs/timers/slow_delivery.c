/* For preloading into qemu-user itself, which calls sigorset between its two looks at a signal's
 * handler. This makes that moment a long one on the thread's CPU clock, as time does that is stolen
 * from a virtual CPU. */
#include <dlfcn.h>

#include "work.h"

static int (*real_sigorset)(sigset_t *, const sigset_t *, const sigset_t *);

static __attribute__((constructor)) void find_real(void)
{
    *(void **)&real_sigorset = dlsym(RTLD_NEXT, "sigorset");
}

int sigorset(sigset_t *result, const sigset_t *left, const sigset_t *right)
{
    int64_t end = clock_ns(CLOCK_THREAD_CPUTIME_ID) + 3 * MS;
    while (clock_ns(CLOCK_THREAD_CPUTIME_ID) < end)
        continue;
    return real_sigorset(result, left, right);
}
