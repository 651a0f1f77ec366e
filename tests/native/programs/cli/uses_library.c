/* Built against an installed hookprof, with the flags from pkg-config alone. */
#include <hookprof.h>
#include <stdlib.h>

int main(void)
{
    if (profiler_start("nativemem=0,file=user.collapsed") != 0)
        return 1;
    void *volatile block = malloc(4242);
    free(block);
    return profiler_stop() != 0;
}
