/* crowded_tls AGENT LIBRARY...: opens libraries with static thread-local data until one is refused,
 * then the agent, and prints the loader's verdict on that. */
#include <dlfcn.h>

#include "fixture.h"

FRAME int main(int argc, char **argv)
{
    int next = 2;
    while (next < argc && dlopen(argv[next], RTLD_NOW))
        next++;
    REQUIRE(next < argc);
    puts(dlopen(argv[1], RTLD_NOW) ? "loaded" : dlerror());
    keep(malloc(77));
    return 0;
}
