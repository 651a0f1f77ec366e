/* Allocates from stacks that unwinders get wrong. */
#include <signal.h>

#include "fixture.h"

static FRAME void leaf(size_t size)
{
    keep(malloc(size));
}

static FRAME void huge_frame(int levels)
{
    char filler[300 * 1024];
    keep(filler);
    levels > 1 ? huge_frame(levels - 1) : leaf(401);
    keep(filler);
}

static FRAME void recurse(int levels)
{
    levels > 1 ? recurse(levels - 1) : leaf(409);
}

static FRAME void handler(int signal)
{
    (void)signal;
    leaf(419);
}

static FRAME void interrupted(void)
{
    signal(SIGUSR1, handler);
    raise(SIGUSR1);
}

FRAME int main(void)
{
    huge_frame(3);
    recurse(1000);
    interrupted();
    return 0;
}
