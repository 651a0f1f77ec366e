/* So many waiting threads that giving each a timer takes several ticks. No wait may fail. */
#include <poll.h>
#include <pthread.h>

#include "target.h"

enum { THREADS = 2000, STACK_SIZE = 256 << 10 };

static void *wait_for_ever(void *unused)
{
    block(SIGTERM);
    REQUIRE(poll(NULL, 0, -1) == 0);
    return unused;
}

int main(void)
{
    pthread_attr_t attributes;
    REQUIRE(pthread_attr_init(&attributes) == 0);
    REQUIRE(pthread_attr_setstacksize(&attributes, STACK_SIZE) == 0);
    for (int i = 0; i < THREADS; i++) {
        pthread_t thread;
        REQUIRE(pthread_create(&thread, &attributes, wait_for_ever, NULL) == 0);
    }
    begin();
    return sleep_until_the_end();
}
