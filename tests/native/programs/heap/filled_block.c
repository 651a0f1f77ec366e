/* Takes one large block and checks that filling_malloc made it.
 * With the arguments AGENT COMMAND, it opens the agent and runs the profile itself. */
#include <dlfcn.h>

#include "fixture.h"

enum { SIZE = 1999993 };

static FRAME void take_block(void)
{
    const unsigned char *block = malloc(SIZE);
    keep(block);
    /* NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): the allocator fills it */
    REQUIRE(block[0] == 0xff && block[SIZE - 1] == 0xff);
}

FRAME int main(int argc, char **argv)
{
    void *agent = argc == 3 ? dlopen(argv[1], RTLD_NOW) : NULL;
    if (argc == 3)
        REQUIRE(agent && ((int (*)(const char *))dlsym(agent, "profiler_start"))(argv[2]) == 0);
    take_block();
    if (agent)
        REQUIRE(((int (*)(void))dlsym(agent, "profiler_stop"))() == 0);
    return 0;
}
