/* Makes 1,000 allocations for each byte of input. */
#include "target.h"

int main(void)
{
    char byte;
    for (begin(); !is_ending && read(STDIN_FILENO, &byte, 1) == 1; say("allocated")) {
        for (int i = 0; i < 1000; i++)
            allocate_one();
    }
    return finish();
}
