/* Every way to end, each with status 7 after a call to first(). */
#include <limits.h>
#include <link.h>
#include <sys/auxv.h>

#include "scenes.h"

enum { STATUS = 7 };

static void end(void)
{
    if (strcmp(arguments[0], "exit") == 0)
        exit(STATUS);
    if (strcmp(arguments[0], "quick_exit") == 0)
        quick_exit(STATUS);
    if (strcmp(arguments[0], "_Exit") == 0)
        _Exit(STATUS);
    _exit(STATUS);
}

static void plainly(void)
{
    first();
    end();
}

static void on_signal(int signal)
{
    end();
}

/* The signal's own frame aside, this leaves about 4 KB: too little for a second signal. */
static void on_tiny_signal_stack(void)
{
    enum { GUARD = 65536 };
    size_t size = getauxval(AT_MINSIGSTKSZ) + 4096 > 6144 ? getauxval(AT_MINSIGSTKSZ) + 4096 : 9216;
    char *memory =
        mmap(NULL, 2 * GUARD, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(mprotect(memory, GUARD, PROT_NONE) == 0);
    REQUIRE(sigaltstack(&(stack_t){.ss_sp = memory + GUARD, .ss_size = size}, NULL) == 0);
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_ONSTACK};
    sigfillset(&action.sa_mask);
    sigaction(SIGUSR1, &action, NULL);
    first();
    raise(SIGUSR1);
}

static void *end_thread(void *unused)
{
    plainly();
    return unused;
}

static void on_smallest_thread(void)
{
    pthread_join(start_thread(end_thread, NULL, PTHREAD_STACK_MIN), NULL);
}

/* Runs C++ code whose names only the C++ runtime can demangle, and only with malloc. */
static void use_templates(void)
{
    void *plugin = dlopen(arguments[1], RTLD_NOW);
    REQUIRE(plugin);
    ((void (*)(void))dlsym(plugin, "plugin_work"))();
    first();
}

static void in_handler_inside_malloc(void)
{
    use_templates();
    signal(SIGUSR1, on_signal);
    *(int *)dlsym(RTLD_DEFAULT, "locking_allocator_signal") = SIGUSR1;
    keep(malloc(1));
}

static atomic_bool is_stuck;

static int stay_in_loader(struct dl_phdr_info *info, size_t size, void *unused)
{
    for (is_stuck = true;;)
        pause();
}

static void *get_stuck(void *unused)
{
    dl_iterate_phdr(stay_in_loader, NULL);
    return unused;
}

/* As a watchdog does when it finds a deadlock. */
static void while_loader_is_stuck(void)
{
    use_templates();
    start_thread(get_stuck, NULL, 0);
    while (!is_stuck)
        usleep(1000);
    end();
}

static void *outlive_main(void *main_thread)
{
    pthread_join(*(pthread_t *)main_thread, NULL);
    first();
    return NULL;
}

/* The status is then 0. */
static void main_leaves_first(void)
{
    static pthread_t main_thread;
    main_thread = pthread_self();
    start_thread(outlive_main, &main_thread, 0);
    pthread_exit(NULL);
}

void allocate_until_exit(void) __attribute__((weak));

static void *own_block;

__attribute__((destructor)) static void free_own_block(void)
{
    free(own_block);
}

static FRAME void with_destructors(void)
{
    REQUIRE(!arguments[0] || dlopen(arguments[0], RTLD_NOW));
    allocate_until_exit();
    own_block = malloc(700);
    first();
    exit(STATUS);
}

/* At any page, since neighbouring mappings may be listed as one. */
static char *find_recording(void)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    char line[512], permissions[5];
    for (char *start, *end; fgets(line, sizeof line, maps);) {
        REQUIRE(sscanf(line, "%p-%p %4s", &start, &end, permissions) == 3);
        for (; permissions[1] == 'w' && !strpbrk(line, "/[") && start < end; start += 4096)
            if (memcmp(start, "HOOKPROF", 8) == 0)
                return start;
    }
    return NULL;
}

/* A wild write over the newest entries, which are those of second(). */
static void after_wild_write(void)
{
    char *recording = find_recording();
    REQUIRE(recording);
    size_t used = 1 << 20;
    first();
    while (recording[used - 1] == 0)
        used--;
    second();
    memset(recording + used + 128, 0xff, 1024);
    _exit(STATUS);
}

static void by_fatal_signal(void)
{
    first();
    REQUIRE(chdir("/") == 0);
    raise(SIGKILL);
}

SCENES(SCENE(plainly), SCENE(on_tiny_signal_stack), SCENE(on_smallest_thread),
       SCENE(in_handler_inside_malloc), SCENE(while_loader_is_stuck), SCENE(main_leaves_first),
       SCENE(with_destructors), SCENE(after_wild_write), SCENE(by_fatal_signal))
