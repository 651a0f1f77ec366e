/* reloading FIRST SECOND: two threads open, use and close a library each, while the main thread
 * starts and stops profiles. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>

#include "fixture.h"
#include "hookprof.h"

static _Atomic int threads_at_work = 2;

static void *reload(void *path)
{
    for (int round = 0; round < 400; round++) {
        void *library = dlopen(path, round % 2 ? RTLD_LAZY : RTLD_NOW);
        REQUIRE(library);
        ((void (*)(long))dlsym(library, "churn"))(20);
        REQUIRE(dlclose(library) == 0);
    }
    threads_at_work--;
    return NULL;
}

int main(int argc, char **argv)
{
    pthread_t threads[2];
    REQUIRE(argc == 3);
    for (int i = 0; i < 2; i++)
        REQUIRE(pthread_create(&threads[i], NULL, reload, argv[i + 1]) == 0);
    do {
        REQUIRE(profiler_start("nativemem=0") == 0);
        REQUIRE(profiler_stop() == 0);
    } while (threads_at_work > 0);
    for (int i = 0; i < 2; i++)
        pthread_join(threads[i], NULL);
    puts("done");
    return 0;
}
