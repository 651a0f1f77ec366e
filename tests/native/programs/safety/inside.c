/* Programs that are awkward for the code inside a hook. */
#include <fenv.h>
#include <link.h>
#include <setjmp.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <time.h>

#include "scenes.h"

static void *ask_for_own_stack(void *unused)
{
    pthread_attr_t options;
    REQUIRE(pthread_getattr_np(pthread_self(), &options) == 0);
    pthread_attr_destroy(&options);
    first();
    return unused;
}

/* glibc allocates in there with the thread's lock held. */
static void first_allocation_under_a_lock(void)
{
    pthread_join(start_thread(ask_for_own_stack, NULL, 0), NULL);
    keep(malloc(1 << 20));
}

static void *reused;

static FRAME void *take_old_address(void *unused)
{
    reused = malloc(50);
    return unused;
}

static pthread_barrier_t turn;

static void *take_turn(void *unused)
{
    pthread_barrier_wait(&turn);
    take_old_address(NULL);
    pthread_barrier_wait(&turn);
    return unused;
}

static void give_turn(void)
{
    pthread_barrier_wait(&turn);
    pthread_barrier_wait(&turn);
}

static FRAME void *allocate_original(void)
{
    return malloc(100);
}

static FRAME void *resize(void *block, size_t size)
{
    return realloc(block, size);
}

static void address_reused_during_realloc(void)
{
    pthread_barrier_init(&turn, NULL, 2);
    pthread_t thread = start_thread(take_turn, NULL, 0);
    void *original = allocate_original();
    *(void (**)(void))dlsym(RTLD_DEFAULT, "locking_allocator_moved") = give_turn;
    keep(resize(original, 200));
    REQUIRE(reused == original);
    pthread_join(thread, NULL);
}

static volatile size_t too_much = SIZE_MAX / 2 - 100000;

static FRAME void fail_to_allocate(void)
{
    void *block = &block;
    REQUIRE(!malloc(too_much) && errno == ENOMEM && !calloc(too_much, 4));
    REQUIRE(posix_memalign(&block, 64, too_much) == ENOMEM);
    REQUIRE(mmap(NULL, too_much, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == MAP_FAILED);
    free(NULL);
}

static void failing_calls(void)
{
    fail_to_allocate();
    REQUIRE(!resize(allocate_original(), too_much));
    free(resize(malloc(10), 0));
}

static void realloc_fails_while_stopped(void)
{
    void *block = allocate_original();
    REQUIRE(AGENT(profiler_stop)() == 0 && !resize(block, too_much));
    REQUIRE(AGENT(profiler_execute)("resume", NULL, NULL) == 0);
}

static int ends[2];

static void after_cancellation(void *unused)
{
    first();
}

static void *wait_for_data(void *unused)
{
    char byte;
    pthread_cleanup_push(after_cancellation, NULL);
    write(ends[0], "", 1);
    recv(ends[0], &byte, 1, 0);
    pthread_cleanup_pop(0);
    return unused;
}

static void *allocate_although_cancelled(void *result)
{
    pthread_cancel(pthread_self());
    second();
    REQUIRE(AGENT(profiler_dump)("file=cancelled.collapsed") == 0);
    return result;
}

static void cancellation(void)
{
    char byte;
    void *result;
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    pthread_t thread = start_thread(wait_for_data, NULL, 0);
    REQUIRE(read(ends[1], &byte, 1) == 1 && usleep(20000) == 0 && pthread_cancel(thread) == 0);
    REQUIRE(pthread_join(thread, &result) == 0 && result == PTHREAD_CANCELED);
    pthread_join(start_thread(allocate_although_cancelled, &byte, 0), &result);
    REQUIRE(result == &byte);
}

static void exceptions(void)
{
    void *plugin = dlopen(arguments[0], RTLD_NOW);
    REQUIRE(plugin);
    for (int i = 0; i < 300; i++)
        ((void (*)(void))dlsym(plugin, "plugin_work"))();
    first();
}

static void call_everything(void)
{
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    char byte;
    free(realloc(malloc(100), 200));
    munmap(mmap(NULL, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 4096);
    REQUIRE(send(ends[0], "", 1, 0) == 1 && read(ends[1], &byte, 1) == 1);
    pthread_mutex_lock(&mutex);
    pthread_mutex_unlock(&mutex);
}

static void errno_and_dlerror(void)
{
    enum { SENTINEL = 12345 };
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    call_everything();
    REQUIRE(!dlopen("missing.so", RTLD_NOW));
    errno = SENTINEL;
    for (clock_t start = clock(); clock() - start < CLOCKS_PER_SEC / 10;) {
        call_everything();
        REQUIRE(*(volatile int *)&errno == SENTINEL);
    }
    pid_t child = fork();
    if (child == 0)
        _exit(errno != SENTINEL);
    REQUIRE(errno == SENTINEL);
    require_success_of(child);
    const char *message = dlerror();
    REQUIRE(message && strstr(message, "missing.so"));
}

/* As numerical programs do, so that a NaN stops them. */
static void floating_point_traps(void)
{
    static const char *const commands[] = {"dump,text",  "dump,flamegraph", "dump,pprof",
                                           "dump,hprec", "dump,jfr",        "metrics"};
#ifdef __GLIBC__
    feenableexcept(FE_INVALID | FE_DIVBYZERO | FE_OVERFLOW | FE_UNDERFLOW);
#endif
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    for (int round = 0; round < 2; round++) {
        for (size_t i = 0; i < sizeof commands / sizeof *commands; i++)
            REQUIRE(AGENT(profiler_execute)(commands[i], print_reply, NULL) == 0);
        for (int i = 0; i < 8000; i++)
            call_everything();
    }
    REQUIRE(!fetestexcept(FE_INVALID | FE_DIVBYZERO | FE_OVERFLOW | FE_UNDERFLOW));
}

static int hold_loader(struct dl_phdr_info *info, size_t size, void *unused)
{
    give_turn();
    return 1;
}

static void *enter_loader(void *unused)
{
    dl_iterate_phdr(hold_loader, NULL);
    return unused;
}

/* The plugin's code is new to the agent, which must make do without asking the loader. */
static void samples_while_loader_is_held(void)
{
    void (*work)(void) = (void (*)(void))dlsym(dlopen(arguments[0], RTLD_NOW), "plugin_work");
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    pthread_barrier_init(&turn, NULL, 2);
    pthread_t thread = start_thread(enter_loader, NULL, 0);
    pthread_barrier_wait(&turn);
    for (clock_t start = clock(); clock() - start < CLOCKS_PER_SEC / 20; work())
        call_everything();
    pthread_barrier_wait(&turn);
    pthread_join(thread, NULL);
}

static sigjmp_buf timed_out;

static void jump_out(int signal)
{
    siglongjmp(timed_out, 1);
}

/* Old code puts a time limit on its I/O this way, which leaves some samples half taken. */
static void jumps_out_of_samples(void)
{
    static int jumps;
    char byte;
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
    signal(SIGALRM, jump_out);
    sigsetjmp(timed_out, true);
    if (jumps++ < 600) {
        setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 100}, NULL);
        for (;;) {
            send(ends[0], "", 1, 0);
            recv(ends[1], &byte, 1, 0);
        }
    }
    /* Were each to wait for those samples again, this would take minutes. */
    for (int i = 0; i < 50; i++)
        REQUIRE(AGENT(profiler_stop)() == 0 && AGENT(profiler_execute)("resume", NULL, NULL) == 0);
    first();
}

enum { PAINT = 0xa5, PAINTED = 100 << 10 };

static FRAME char *paint_stack(void)
{
    char area[PAINTED];
    memset(area, PAINT, sizeof area);
    char *volatile bottom = area;
    return bottom; /* NOLINT(clang-analyzer-core.StackAddressEscape) */
}

static FRAME void print_stack_use(const char *name, void (*work)(void))
{
    const volatile char *bottom = paint_stack();
    work();
    int untouched = 0;
    while (bottom[untouched] == (char)PAINT)
        untouched++;
    printf("%s %d\n", name, PAINTED - untouched);
}

static void *plugin;

static void open_plugin(void)
{
    plugin = dlopen(arguments[0], RTLD_NOW);
}

static void look_up(void)
{
    keep(dlsym(plugin, "plugin_work"));
}

static void fork_once(void)
{
    pid_t child = fork();
    if (child > 0) {
        require_success_of(child);
        exit(0);
    }
}

static void control(void)
{
    static const char *const commands[] = {"dump,file=a.html", "dump,file=a.jfr", "stop", "resume"};
    __typeof__(&profiler_execute) execute = AGENT(profiler_execute);
    for (size_t i = 0; execute && i < sizeof commands / sizeof *commands; i++)
        REQUIRE(execute(commands[i], NULL, NULL) == 0);
}

static void stack_use(void)
{
    setvbuf(stdout, NULL, _IONBF, 0);
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    print_stack_use("calls", call_everything);
    open_plugin();
    print_stack_use("dlsym", look_up);
    print_stack_use("control", control);
    print_stack_use("fork", fork_once);
}

SCENES(SCENE(first_allocation_under_a_lock), SCENE(address_reused_during_realloc),
       SCENE(failing_calls), SCENE(realloc_fails_while_stopped), SCENE(cancellation),
       SCENE(exceptions), SCENE(errno_and_dlerror), SCENE(floating_point_traps),
       SCENE(jumps_out_of_samples), SCENE(stack_use), SCENE(samples_while_loader_is_held))
