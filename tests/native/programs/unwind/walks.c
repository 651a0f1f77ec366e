/* usage: walks SCENARIO dwarf|fp VALUE
 * Builds the named kind of stack and prints a walk of it, which must come out the same from a cold
 * and from a warm cache. It also allocates there, for an agent that may be loaded.
 * With -DLIBUNWIND or -DLIBGCC, the walk must be the same as that unwinder's. */
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#include "cpu_frame.h"
#include "odd_frames.h"
#include "other_unwinder.h"
#include "own_uretprobe.h"
#include "shown_walk.h"
#include "unwind/marks.h"

enum { PAGE = 4096, FIBER_SIZE = 256 << 10, ALLOCATED = 1234567 };

static enum walk_method method;
static uintptr_t value;
static bool is_probed_by_kernel;

static MARKED_CALL void hook(struct walk *walk)
{
    walk_from_hook(walk);
    keep(walk);
}

FRAME void leaf(void)
{
    static frame_t earlier[MOST_FRAMES];
    struct walk walk = fresh_walk();
    struct walk first;
    walk.method = method;
    for (volatile int round = 0; round < 4; round++) {
        if (round == 3) /* as if every module could be unloaded */
            REQUIRE(publish_loaded_modules(false));
        hook(&walk);
        if (round == 0) {
            first = walk;
            memcpy(earlier, walk.frames, sizeof earlier);
        }
        REQUIRE(walk.met_mark && walk.end == first.end && walk.count == first.count &&
                memcmp(earlier, walk.frames, walk.count * sizeof(frame_t)) == 0);
    }
    REQUIRE_SAME_AS_OTHER_UNWINDER(&walk);
    print_walk(&walk);
    keep(malloc(ALLOCATED));
}

FRAME void large(void)
{
    char block[300 << 10];
    keep(block);
    leaf();
}

FRAME void variable(void)
{
    keep(__builtin_alloca(value + 100));
    large();
}

FRAME void realigned(void)
{
    _Alignas(256) char block[256];
    keep(block);
    keep(__builtin_alloca(value + 100));
    variable();
}

FRAME void recurse(void)
{
    if (--value > 0)
        recurse();
    else
        leaf();
}

FRAME int compare(const void *left, const void *right)
{
    leaf();
    return left < right;
}

FRAME void sort(void)
{
    int numbers[2] = {0};
    qsort(numbers, 2, sizeof *numbers, compare);
}

FRAME void at_exit(void)
{
    atexit(leaf);
    exit(0);
}

FRAME void *thread_main(void *unused)
{
    leaf();
    return unused;
}

static void thread(void)
{
    pthread_t id;
    REQUIRE(pthread_create(&id, NULL, thread_main, NULL) == 0 && pthread_join(id, NULL) == 0);
}

/* Between two pages that cannot be read. */
static char *junk_stack(void)
{
    char *guarded =
        mmap(NULL, FIBER_SIZE + 2 * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(mprotect(guarded + PAGE, FIBER_SIZE, PROT_READ | PROT_WRITE) == 0);
    return memset(guarded + PAGE, 0x5a, FIBER_SIZE);
}

FRAME void handler(int signal)
{
    if (signal == SIGUSR2)
        raise(SIGUSR1);
    else
        leaf();
}

FRAME void signalled(void)
{
    struct sigaction action = {.sa_handler = handler, .sa_flags = SA_ONSTACK};
    sigaction(SIGUSR1, &action, NULL);
    sigaction(SIGUSR2, &action, NULL);
    raise(SIGUSR2);
}

FRAME void other_signal_stack(void)
{
    REQUIRE(sigaltstack(&(stack_t){.ss_sp = junk_stack(), .ss_size = FIBER_SIZE}, NULL) == 0);
    signalled();
}

#ifdef __GLIBC__
static void fiber(void)
{
    static ucontext_t home;
    static ucontext_t away;
    getcontext(&away);
    away.uc_stack = (stack_t){.ss_sp = junk_stack(), .ss_size = FIBER_SIZE};
    away.uc_link = &home;
    makecontext(&away, sort, 0);
    swapcontext(&home, &away);
}
#endif

FRAME void own_fiber(void)
{
    call_on_stack(leaf, (uintptr_t)junk_stack() + FIBER_SIZE - value);
}

/* Does to its own return address what the kernel does to that of a probed function. */
FRAME void probed(void)
{
    if (is_probed_by_kernel) {
        leaf();
        return;
    }
    char *page = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(page, URETPROBE_TRAMPOLINE, sizeof URETPROBE_TRAMPOLINE);
    REQUIRE(mprotect(page, PAGE, (int)value) == 0);
    volatile uintptr_t *slot = (uintptr_t *)__builtin_frame_address(0) + 1;
    uintptr_t real = *slot;
    *slot = (uintptr_t)page;
    leaf();
    *slot = real;
}

FRAME void calls_probed(void)
{
    probed();
}

FRAME void above_probed(void)
{
    if (is_probed_by_kernel && !probe_returns_of(probed))
        perror("the probe was refused");
    calls_probed();
}

FRAME void probed_in_fiber(void)
{
    call_on_stack(probed, (uintptr_t)junk_stack() + FIBER_SIZE - PAGE);
}

static const struct {
    const char *name;
    callback *run;
    void (*call_leaf)(callback *, uintptr_t);
} scenarios[] = {
#define RUN(function)             \
    {                             \
#function, function, NULL \
    }
#define ODD(function)             \
    {                             \
#function, NULL, function \
    }
    RUN(realigned),
    RUN(variable),
    RUN(recurse),
    RUN(sort),
    RUN(at_exit),
    RUN(thread),
    RUN(signalled),
    RUN(other_signal_stack),
#ifdef __GLIBC__
    RUN(fiber),
#endif
    RUN(own_fiber),
    RUN(above_probed),
    RUN(probed_in_fiber),
    ODD(call_with_table),
    ODD(call_without_table),
    ODD(call_inscrutably),
    ODD(call_with_bad_table),
    ODD(call_through_saved_register),
    ODD(call_through_scratch_register),
};

int main(int argc, char **argv)
{
    REQUIRE(argc == 4 && publish_loaded_modules(true));
    method = strcmp(argv[2], "fp") == 0 ? WALK_FRAME_POINTER : WALK_DWARF;
    is_probed_by_kernel = strcmp(argv[3], "kernel") == 0;
    value = strtoul(argv[3], NULL, 0);
    for (size_t i = 0; i < COUNT_OF(scenarios); i++) {
        if (strcmp(argv[1], scenarios[i].name) != 0)
            continue;
        if (scenarios[i].run)
            scenarios[i].run();
        else
            scenarios[i].call_leaf(leaf, value);
    }
    return 0;
}
