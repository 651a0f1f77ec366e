/* Bursts of allocations from two stacks that end at the same address. The later one leaves the
 * other's return addresses lying where they were, inside room taken by alloca. */
#include <alloca.h>

#include "fixture.h"

enum { ROOM = 4096, BURST = 5 };

static FRAME void burst(size_t room, size_t size)
{
    keep(alloca(room));
    for (volatile int i = 0; i < BURST; i++)
        free(malloc(size));
}

static FRAME void by_left(size_t room)
{
    burst(room, 1);
}

static FRAME void by_right(size_t room)
{
    burst(room, 1000);
}

static FRAME void divide_room(void (*by)(size_t), size_t outer_room)
{
    keep(alloca(outer_room));
    by(ROOM - outer_room);
}

FRAME int main(void)
{
    static void (*volatile const ways[])(size_t) = {by_left, by_right, by_left, by_right};
    static const size_t rooms[] = {3072, 1024, 1024, 1024};
    for (volatile int round = 0; round < 40; round++)
        divide_room(ways[round % 4], rooms[round % 4]);
    return 0;
}
