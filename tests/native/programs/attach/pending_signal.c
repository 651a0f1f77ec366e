/* Signal 40 waits all along for any thread to accept it, and a new one does at the end. */
#include <pthread.h>

#include "target.h"

enum { SIGNAL = 40 };

static void *accept_signal(void *unused)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGNAL);
    REQUIRE(sigtimedwait(&signals, NULL, &(struct timespec){0}) == SIGNAL);
    return unused;
}

int main(void)
{
    block(SIGNAL);
    REQUIRE(sigqueue(getpid(), SIGNAL, (union sigval){0}) == 0);
    begin();
    sleep_until_the_end();
    pthread_t thread;
    REQUIRE(pthread_create(&thread, NULL, accept_signal, NULL) == 0);
    return pthread_join(thread, NULL);
}
