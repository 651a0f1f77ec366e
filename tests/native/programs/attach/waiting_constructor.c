#include "target.h"

__attribute__((constructor)) static void wait_for_input(void)
{
    char byte;
    say("ready");
    REQUIRE(read(STDIN_FILENO, &byte, 1) == 1);
}
