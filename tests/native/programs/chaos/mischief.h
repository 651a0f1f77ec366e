/* What the threads of the chaos program do, each over and over. */
#ifndef MISCHIEF_H
#define MISCHIEF_H

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include "fixture.h"
#include "hookprof.h"

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

enum { PAGE = 65536, PATIENCE_SECONDS = 120, SENTINEL = 12345 };

static char **plugins;
static int plugin_count;

static unsigned below(unsigned limit)
{
    static _Atomic unsigned seeds = 1;
    static _Thread_local unsigned seed;
    if (!seed)
        seed = seeds++;
    return (unsigned)rand_r(&seed) % limit;
}

/* Each block holds its own size at both ends, so one that two owners share gives itself away. */
static FRAME size_t *new_block(size_t *old, int levels)
{
    if (levels > 0)
        return new_block(old, levels - 1);
    size_t words = 1 + below(below(50) ? 64 : 40000);
    size_t size = words * sizeof(size_t);
    size_t *block = old ? realloc(old, size) : below(2) ? malloc(size) : calloc(1, size);
    REQUIRE(block);
    block[0] = block[words - 1] = words;
    return block;
}

/* Through a shared pool, so that most blocks are freed by another thread. */
static FRAME void trade_blocks(void)
{
    static size_t *_Atomic pool[1024];
    for (int i = 0; i < 100; i++) {
        size_t *block = atomic_exchange(&pool[below(COUNT_OF(pool))], NULL);
        REQUIRE(!block || block[block[0] - 1] == block[0]);
        free(atomic_exchange(&pool[below(COUNT_OF(pool))], new_block(block, (int)below(6))));
    }
}

static pthread_key_t farewell_key;

static void allocate_while_dying(void *block)
{
    free(block);
    free(new_block(NULL, 0));
}

static void *live_briefly(void *fd)
{
    char byte;
    pthread_setspecific(farewell_key, new_block(NULL, 1));
    trade_blocks();
    if (fd)
        recv(*(int *)fd, &byte, 1, 0);
    return NULL;
}

/* With or without a profiler, a child cannot use a loader that was at work when it was forked. */
static pthread_rwlock_t loader_against_fork = PTHREAD_RWLOCK_INITIALIZER;

/* glibc loads libgcc_s for the first one. */
static void cancel(pthread_t thread)
{
    pthread_rwlock_rdlock(&loader_against_fork);
    REQUIRE(pthread_cancel(thread) == 0);
    pthread_rwlock_unlock(&loader_against_fork);
}

static FRAME void start_and_cancel_threads(void)
{
    int ends[2];
    pthread_t finishing, cancelled;
    void *result;
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    REQUIRE(pthread_create(&cancelled, NULL, live_briefly, &ends[0]) == 0);
    REQUIRE(pthread_create(&finishing, NULL, live_briefly, NULL) == 0);
    REQUIRE(pthread_join(finishing, NULL) == 0);
    cancel(cancelled);
    REQUIRE(pthread_join(cancelled, &result) == 0 && result == PTHREAD_CANCELED);
    close(ends[0]);
    close(ends[1]);
}

static FRAME void use_plugin(void)
{
    void *plugin = dlopen(plugins[below((unsigned)plugin_count)], below(2) ? RTLD_LAZY : RTLD_NOW);
    REQUIRE(plugin);
    void (*work)(void) = (void (*)(void))dlsym(plugin, "plugin_work");
    REQUIRE(work);
    work();
    REQUIRE(dlclose(plugin) == 0);
}

static FRAME void load_and_unload(void)
{
    pthread_rwlock_rdlock(&loader_against_fork);
    use_plugin();
    pthread_rwlock_unlock(&loader_against_fork);
}

static FRAME void live_as_child(void)
{
    alarm(PATIENCE_SECONDS);
    trade_blocks();
    use_plugin();
    REQUIRE(profiler_execute("status", NULL, NULL) == 0);
    if (below(2))
        exit(0);
    _exit(0);
}

static FRAME void fork_and_wait(void)
{
    if (getenv("CHAOS_WITHOUT_FORKS"))
        return;
    pthread_rwlock_wrlock(&loader_against_fork);
    pid_t child = fork();
    if (child == 0)
        live_as_child();
    pthread_rwlock_unlock(&loader_against_fork);
    int status;
    REQUIRE(child > 0 && waitpid(child, &status, 0) == child);
    if (status != 0)
        fprintf(stderr, "a child ended with status %#x\n", status);
    REQUIRE(status == 0);
    char name[64];
    snprintf(name, sizeof name, "chaos.%d.collapsed", (int)child);
    unlink(name);
    usleep(20000);
}

/* musl has no makecontext. */
#ifdef __GLIBC__
static FRAME void run_fiber(void)
{
    char *memory = mmap(NULL, 4 * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(memory != MAP_FAILED && mprotect(memory + PAGE, PAGE, PROT_READ | PROT_WRITE) == 0);
    memset(memory + PAGE, (int)below(256), PAGE);
    ucontext_t home, fiber;
    getcontext(&fiber);
    fiber.uc_stack = (stack_t){.ss_sp = memory + PAGE, .ss_size = PAGE};
    fiber.uc_link = &home;
    makecontext(&fiber, trade_blocks, 0);
    REQUIRE(swapcontext(&home, &fiber) == 0 && munmap(memory, 4 * PAGE) == 0);
}
#endif

static FRAME void reshape_mappings(void)
{
    char *start = mmap(NULL, 4 * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(start != MAP_FAILED && munmap(start + PAGE, PAGE) == 0);
    start[0] = 1;
    char *moved = mremap(start, PAGE, 8 * PAGE, MREMAP_MAYMOVE);
    REQUIRE(moved != MAP_FAILED && moved[0] == 1);
    REQUIRE(munmap(moved, 8 * PAGE) == 0 && munmap(start + 2 * PAGE, 2 * PAGE) == 0);
}

static FRAME void talk_and_contend(void)
{
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    static bool is_inside;
    int ends[2];
    char sent[100] = {(char)below(100)}, received[sizeof sent];
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    errno = SENTINEL;
    REQUIRE(pthread_mutex_lock(&mutex) == 0 && !is_inside);
    is_inside = true;
    REQUIRE(write(ends[0], sent, sizeof sent) == sizeof sent);
    REQUIRE(recv(ends[1], received, sizeof received, 0) == sizeof sent && errno == SENTINEL);
    REQUIRE(memcmp(sent, received, sizeof sent) == 0);
    usleep(200);
    is_inside = false;
    pthread_mutex_unlock(&mutex);
    close(ends[0]);
    close(ends[1]);
}

static void discard(void *context, const char *data, size_t size)
{
    (void)context;
    keep(data + size);
}

static pthread_mutex_t reporting = PTHREAD_MUTEX_INITIALIZER;

/* Source lines take long to read, and would leave the other callers few turns. */
static FRAME void ask_for_reports(void)
{
    static const char *const commands[] = {
        "status",          "metrics",  "dump,text",  "dump,pprof",
        "dump,flamegraph", "dump,jfr", "dump,hprec", "dump,collapsed,threads"};
    char command[100];
    snprintf(command, sizeof command, "%s%s", commands[below(COUNT_OF(commands))],
             below(50) ? ",nolines" : "");
    pthread_mutex_lock(&reporting);
    int result = profiler_execute(command, discard, NULL);
    pthread_mutex_unlock(&reporting);
    if (result != 0)
        fprintf(stderr, "%s\n", profiler_last_error());
    REQUIRE(result == 0);
    usleep(500000);
}

#endif
