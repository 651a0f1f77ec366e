/* Every sleep is over when the thread is stopped in it, as short ones are on a starved machine. */
#include "target.h"

int main(void)
{
    begin();
    while (!is_ending) {
        int result = clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &(struct timespec){0}, NULL);
        REQUIRE(is_ending || (result == 0 && errno == ERRNO_MARK));
    }
    return finish();
}
