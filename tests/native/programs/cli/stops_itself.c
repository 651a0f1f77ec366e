/* Uses the C API, unaware that `hookprof run` has started a profile already. */
#include <errno.h>

#include "fixture.h"
#include "hookprof.h"

FRAME static void leak(size_t size)
{
    keep(malloc(size));
}

int main(void)
{
    REQUIRE(profiler_start("nativemem") == -EBUSY);
    leak(100);
    REQUIRE(profiler_stop() == 0);
    leak(20);
    return 0;
}
