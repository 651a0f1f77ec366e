/* shares COMMAND UNIT_MS: threads work 1, 2 and 4 units. One is there before the start. */
#include <hookprof.h>
#include <semaphore.h>
#include <threads.h>

#include "work.h"

static int unit_ms;
static sem_t started;

FRAME void *one(void *unused)
{
    REQUIRE(sem_wait(&started) == 0);
    burn(unit_ms);
    return unused;
}

FRAME int two(void *unused)
{
    burn(2 * unit_ms);
    return unused ? 0 : 2;
}

FRAME void *four(void *result)
{
    burn(4 * unit_ms);
    pthread_setname_np(pthread_self(), "named late");
    pthread_exit(result);
}

int main(int argc, char **argv)
{
    REQUIRE(argc == 3 && sem_init(&started, 0, 0) == 0);
    unit_ms = atoi(argv[2]);
    pthread_t first = spawn(one, NULL);
    pthread_setname_np(first, "first");
    REQUIRE(profiler_start(argv[1]) == 0);
    sem_post(&started);
    thrd_t second;
    REQUIRE(thrd_create(&second, two, NULL) == thrd_success);
    pthread_t third = spawn(four, &unit_ms);
    int number;
    void *pointer;
    join(first);
    REQUIRE(thrd_join(second, &number) == thrd_success && number == 2);
    REQUIRE(pthread_join(third, &pointer) == 0 && pointer == &unit_ms);
    REQUIRE(profiler_stop() == 0);
    return 0;
}
