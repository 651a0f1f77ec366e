/* Linked with churn.c: if the agent is loaded, leaves a stopped profile. Unless FREE_ALL is set it
 * has a live block, so the hooks on free must stay in for a resume. */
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
    if (getenv("FREE_ALL"))
        free(live_block);
    if (execute("stop", NULL, NULL) != 0)
        abort();
}
