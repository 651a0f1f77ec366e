/* Keeps the addresses of malloc and free from before, during and after a profile, and prints
 * whether they are the same. All of them must work at any time. */
#include "fixture.h"
#include "hookprof.h"

struct functions {
    void *(*take)(size_t);
    void (*give_back)(void *);
};

static FRAME struct functions addresses(void)
{
    return (struct functions){malloc, free};
}

static FRAME void use(struct functions taker, struct functions giver, size_t size)
{
    giver.give_back(taker.take(size));
}

int main(int argc, char **argv)
{
    struct functions before = addresses();
    REQUIRE(argc == 2 && profiler_start(argv[1]) == 0);
    struct functions during = addresses();
    use(before, during, 100);
    use(during, during, 20);
    REQUIRE(profiler_stop() == 0);
    struct functions after = addresses();
    use(during, before, 3);
    use(before, during, 3);
    printf("%d %d\n", before.give_back == during.give_back, during.give_back == after.give_back);
    return 0;
}
