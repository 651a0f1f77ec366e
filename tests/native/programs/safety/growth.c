/* Programs that are large in one way; the first argument says how large. Each prints what it cost.
 */
#include <sys/resource.h>

#include "scenes.h"

static long amount;

static void print_cost(const char *stage)
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    printf("%s_ms %ld\n%s_kib %ld\n", stage,
           (usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * 1000 +
               (usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) / 1000,
           stage, own_status("VmRSS:"));
}

static void print_final_cost(void)
{
    print_cost("work");
    if (AGENT(profiler_stop))
        REQUIRE(AGENT(profiler_stop)() == 0);
    print_cost("report");
    printf("highest_kib %ld\n", own_status("VmHWM:"));
}

static void measure(void (*work)(void))
{
    amount = atol(arguments[0]);
    print_cost("start");
    work();
    print_final_cost();
}

static FRAME void churn(void)
{
    free(malloc(100));
}

static pthread_barrier_t all_there;

static void *meet_the_others(void *unused)
{
    pthread_barrier_wait(&all_there);
    for (int i = 0; i < 100; i++)
        churn();
    first();
    pthread_barrier_wait(&all_there);
    return unused;
}

static void run_threads(void)
{
    pthread_t *threads = calloc(amount, sizeof *threads);
    pthread_barrier_init(&all_there, NULL, amount);
    for (long i = 0; i < amount; i++)
        threads[i] = start_thread(meet_the_others, NULL, 256 << 10);
    for (long i = 0; i < amount; i++)
        pthread_join(threads[i], NULL);
    free(threads);
}

static pthread_key_t key;

/* It comes back for every round of destructors, so it also runs after the agent's own. */
static FRAME void allocate_while_dying(void *round)
{
    churn();
    if ((uintptr_t)round < 4)
        pthread_setspecific(key, (char *)round + 1);
}

static void *die_soon(void *unused)
{
    pthread_setspecific(key, (void *)1);
    return unused;
}

static long count_timers(void)
{
    long count = 0;
    char line[100];
    FILE *file = fopen("/proc/self/timers", "r");
    while (file && fgets(line, sizeof line, file))
        count += strncmp(line, "ID:", 3) == 0;
    if (file)
        fclose(file);
    return count;
}

static void run_short_threads(void)
{
    pthread_key_create(&key, allocate_while_dying);
    for (long i = 0; i < amount; i++) {
        pthread_join(start_thread(die_soon, NULL, 0), NULL);
        if (i == amount / 5)
            print_cost("warm");
    }
    printf("timers %ld\n", count_timers());
}

static void load_libraries(void)
{
    for (long i = 0; i < amount; i++) {
        char name[40];
        snprintf(name, sizeof name, "./lib%ld.so", i);
        void *library = dlopen(name, RTLD_LAZY);
        REQUIRE(library);
        ((void (*)(void))dlsym(library, "plugin_work"))();
    }
}

static FRAME void **new_link(void **older)
{
    void **link = malloc(24);
    *link = older;
    return link;
}

/* Twice as many are live at the peak, as every other one is freed. */
static void hold_blocks(void)
{
    void **newest = NULL;
    for (long i = 0; i < amount; i++)
        newest = new_link(newest);
    for (void **link = newest; link && *link; link = *link) {
        void **older = *link;
        *link = *older;
        free(older);
    }
    keep(newest);
}

static FRAME void branch(long path, int levels);

static FRAME void left(long path, int levels)
{
    branch(path, levels);
}

static FRAME void right(long path, int levels)
{
    branch(path, levels);
}

static FRAME void branch(long path, int levels)
{
    if (levels == 0)
        churn();
    else
        (path % 2 ? right : left)(path / 2, levels - 1);
}

static void take_every_path(void)
{
    for (long path = 0; path < amount; path++)
        branch(path, 20);
    first();
}

/* Blocks of all sizes come and go at ever new addresses, and one in a thousand turns is a leak. */
static void churn_and_leak(void)
{
    static void *pool[2000];
    unsigned seed = 1;
    for (long i = 0; i < amount; i++) {
        void **slot = &pool[rand_r(&seed) % 2000];
        size_t size = 1 + rand_r(&seed) % 2000;
        *slot = i % 2 ? realloc(*slot, size) : (free(*slot), malloc(size));
        if (i % 1000 == 0)
            first();
    }
    for (int i = 0; i < 2000; i++)
        free(pool[i]);
}

/* A call through a pointer from dlsym(RTLD_NEXT) is one that the agent cannot see. */
static void free_out_of_sight(void)
{
    void (*unseen_free)(void *) = (void (*)(void *))dlsym(RTLD_NEXT, "free");
    for (long i = 0; i < amount; i++)
        unseen_free(new_link(NULL));
}

#define MEASURED(name, work) \
    static void name(void)   \
    {                        \
        measure(work);       \
    }

MEASURED(threads, run_threads)
MEASURED(short_threads, run_short_threads)
MEASURED(libraries, load_libraries)
MEASURED(blocks, hold_blocks)
MEASURED(stacks, take_every_path)
MEASURED(leak, churn_and_leak)
MEASURED(unseen_frees, free_out_of_sight)

SCENES(SCENE(threads), SCENE(short_threads), SCENE(libraries), SCENE(blocks), SCENE(stacks),
       SCENE(leak), SCENE(unseen_frees))
