/* For daemons.py. Keeps the process alive for a while after Python has finalised. */
#include <stdatomic.h>
#include <unistd.h>

#include "fixture.h"

static _Atomic long allocations;

void allocate_for_ever(void)
{
    for (;; allocations++) {
        void *block = malloc(100);
        keep(block);
        free(block);
    }
}

__attribute__((destructor)) void wait_for_allocations(void)
{
    for (long goal = allocations + 200; allocations < goal;)
        usleep(1000);
}
