/* Linked with churn.c: if the agent is loaded, leaves a stopped profile with a live block in it.
 * That is the worse case, since the hooks on free must then stay in. */
#include <dlfcn.h>
#include <stdlib.h>

#include "hookprof.h"

static void *volatile live_block;

__attribute__((constructor)) static void start_and_stop(void)
{
    __typeof__(&profiler_execute) execute = dlsym(RTLD_DEFAULT, "profiler_execute");
    if (!execute)
        return;
    if (execute("start,nativemem", NULL, NULL) != 0)
        abort();
    live_block = malloc(1);
    if (execute("stop", NULL, NULL) != 0)
        abort();
}
