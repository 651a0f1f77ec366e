/* Delays a forked child before the agent's fork handler, which is registered later, can run. */
#include <pthread.h>
#include <unistd.h>

static void dawdle(void)
{
    usleep(100000);
}

__attribute__((constructor)) static void on_load(void)
{
    pthread_atfork(NULL, NULL, dawdle);
}
