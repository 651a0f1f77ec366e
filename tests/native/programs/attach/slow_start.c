/* The agent's start takes long here, as on a slow machine, so a tick is due when it returns. */
#include <dlfcn.h>
#include <poll.h>
#include <pthread.h>

#include "target.h"

static __typeof__(&pthread_create) real_create;

/* Only the agent calls this. */
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): each libc has its own
int pthread_create(pthread_t *id, const pthread_attr_t *options, void *(*routine)(void *),
                   void *argument)
{
    for (clock_t end = clock() + CLOCKS_PER_SEC / 20; clock() < end;)
        for (int i = 0; i < 100000; i++)
            keep(&i);
    return real_create(id, options, routine, argument);
}

int main(void)
{
    *(void **)&real_create = dlsym(RTLD_NEXT, "pthread_create");
    begin();
    poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, -1);
    REQUIRE(is_ending);
    return finish();
}
