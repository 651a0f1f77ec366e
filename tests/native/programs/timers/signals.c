/* Programs that have their own uses for signals. Each checks that it met none of the agent's. */
#include <dlfcn.h>
#include <limits.h>
#include <poll.h>
#include <stdatomic.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/select.h>
#include <sys/signalfd.h>
#include <sys/time.h>

#include "scenario.h"

static atomic_int received;

static void count(int signal)
{
    (void)signal;
    received++;
}

FRAME void before(void)
{
    burn(100);
}

FRAME void after(void)
{
    burn(200);
}

FRAME void own_sigprof(void)
{
    REQUIRE(signal(SIGPROF, count) == SIG_DFL);
    REQUIRE(setitimer(ITIMER_PROF, &(struct itimerval){{0, 10000}, {0, 10000}}, NULL) == 0);
    before();
    after();
    REQUIRE(setitimer(ITIMER_PROF, &(struct itimerval){{0, 0}, {0, 0}}, NULL) == 0);
    printf("%d\n", received);
}

static void take(int number)
{
    struct sigaction old;
    REQUIRE(sigaction(number, NULL, &old) == 0 && old.sa_handler == SIG_DFL);
    REQUIRE(sigaction(number, &(struct sigaction){.sa_handler = count}, &old) == 0);
    REQUIRE(old.sa_handler == SIG_DFL);
}

FRAME void takes_sigurg(void)
{
    before();
    take(SIGURG);
    after();
    raise(SIGURG);
    REQUIRE(received == 1);
}

FRAME void takes_sigurg_by_signal(void)
{
    before();
    REQUIRE(signal(SIGURG, count) == SIG_DFL);
    after();
    REQUIRE(received == 0);
}

sighandler_t bsd_signal(int number, sighandler_t handler); /* glibc no longer declares it */

FRAME void takes_sigurg_by_old_name(void)
{
    before();
    REQUIRE(bsd_signal(SIGURG, count) == SIG_DFL);
    after();
    REQUIRE(received == 0);
}

FRAME void takes_every_signal(void)
{
    before();
    take(SIGURG);
    /* qemu has no room for the last two. */
    for (int number = SIGRTMAX - 2; number >= SIGRTMIN; number--)
        take(number);
    after();
    REQUIRE(received == 0);
}

/* As a daemon does, or a child before it runs another program. */
FRAME void resets_every_signal(void)
{
    before();
    for (int number = 1; number <= SIGRTMAX; number++)
        signal(number, SIG_DFL);
    after();
}

FRAME void resets_in_vfork_child(void)
{
    before();
    pid_t child = vfork(); // NOLINT(clang-analyzer-security.insecureAPI.vfork): as Python does
    if (child == 0) {
        signal(SIGURG, SIG_DFL); // NOLINT(clang-analyzer-unix.Vfork)
        _exit(0);
    }
    reap(child);
    after();
}

FRAME void *nothing(void *unused)
{
    return unused;
}

FRAME void takes_sigurg_unseen(void)
{
    __typeof__(&signal) unhooked = dlsym(RTLD_DEFAULT, "signal");
    before();
    unhooked(SIGURG, count);
    join(spawn(nothing, NULL));
    received = 0;
    after();
    REQUIRE(received == 0);
}

FRAME void raises_sigusr1(void)
{
    raise(SIGUSR1);
}

FRAME void *deaf(void *unused)
{
    pthread_setname_np(pthread_self(), "deaf");
    mask_all_signals(SIG_BLOCK);
    burn(200);
    return unused;
}

/* An emulator adds as much to the work as translating it takes. */
static void print_cpu_ms_since(int64_t start_ns)
{
    printf("%d\n", (int)((clock_ns(CLOCK_PROCESS_CPUTIME_ID) - start_ns) / MS));
}

FRAME void blocks_in_a_thread(void)
{
    int64_t start_ns = clock_ns(CLOCK_PROCESS_CPUTIME_ID);
    pthread_t thread = spawn(deaf, NULL);
    before();
    join(thread);
    print_cpu_ms_since(start_ns);
}

FRAME void *born_deaf(void *unused)
{
    after();
    return unused;
}

FRAME void passes_on_a_full_mask(void)
{
    mask_all_signals(SIG_BLOCK);
    join(spawn(born_deaf, NULL));
}

FRAME void blocks_for_a_while(void)
{
    int64_t start_ns = clock_ns(CLOCK_PROCESS_CPUTIME_ID);
    before();
    deaf(NULL);
    mask_all_signals(SIG_UNBLOCK);
    print_cpu_ms_since(start_ns);
}

static sigset_t work_with_all_blocked(void)
{
    sigset_t all;
    sigfillset(&all);
    mask_all_signals(SIG_BLOCK);
    burn(50);
    return all;
}

/* The highest number, so that any other would be delivered first. */
#define LAST_SIGNAL (SIGRTMAX - 2)

FRAME void waits_for_any(void)
{
    sigset_t all = work_with_all_blocked();
    for (int i = 0; i < 2; i++) {
        int number;
        REQUIRE(kill(getpid(), LAST_SIGNAL) == 0);
        REQUIRE(sigwait(&all, &number) == 0 && number == LAST_SIGNAL);
        burn(50);
    }
}

FRAME void reads_any(void)
{
    sigset_t all = work_with_all_blocked();
    int fd = signalfd(-1, &all, 0);
    burn(50);
    struct signalfd_siginfo info;
    REQUIRE(kill(getpid(), LAST_SIGNAL) == 0);
    REQUIRE(read(fd, &info, sizeof info) == sizeof info && (int)info.ssi_signo == LAST_SIGNAL);
}

FRAME void *read_last_signal(void *fd)
{
    burn(100);
    struct signalfd_siginfo info;
    REQUIRE(kill(getpid(), LAST_SIGNAL) == 0);
    REQUIRE(read(*(int *)fd, &info, sizeof info) == sizeof info);
    REQUIRE((int)info.ssi_signo == LAST_SIGNAL);
    return NULL;
}

FRAME void reads_any_in_another_thread(void)
{
    sigset_t all = work_with_all_blocked();
    int fd = signalfd(-1, &all, 0);
    join(spawn(read_last_signal, &fd));
}

FRAME void reads_any_from_before_the_start(void)
{
    REQUIRE(OF_AGENT(profiler_stop)() == 0);
    sigset_t all = work_with_all_blocked();
    int fd = signalfd(-1, &all, 0);
    REQUIRE(OF_AGENT(profiler_start)(getenv("HOOKPROF_COMMAND")) == 0);
    read_last_signal(&fd);
}

FRAME void reads_sigurg(void)
{
    sigset_t urgent;
    sigemptyset(&urgent);
    sigaddset(&urgent, SIGURG);
    before();
    REQUIRE(sigprocmask(SIG_BLOCK, &urgent, NULL) == 0);
    int fd = signalfd(-1, &urgent, SFD_NONBLOCK);
    after();
    struct signalfd_siginfo info;
    REQUIRE(fd >= 0 && read(fd, &info, sizeof info) == -1);
}

FRAME void opens_signals_only_to_wait(void)
{
    sigset_t none;
    sigemptyset(&none);
    REQUIRE(signal(SIGALRM, count) == SIG_DFL);
    work_with_all_blocked();
    REQUIRE(ppoll(NULL, 0, &(struct timespec){0, 40 * MS}, &none) == 0);
    burn(20);
    REQUIRE(pselect(0, NULL, NULL, NULL, &(struct timespec){0, MS}, &none) == 0);
    burn(20);
    REQUIRE(epoll_pwait(epoll_create1(0), &(struct epoll_event){0}, 1, 1, &none) == 0);
    burn(20);
    REQUIRE(setitimer(ITIMER_REAL, &(struct itimerval){{0, 0}, {0, 20000}}, NULL) == 0);
    REQUIRE(sigsuspend(&none) == -1 && received == 1);
}

static void list_slowly(void *context, struct profiler_stack *stack)
{
    (void)context;
    (void)stack;
    burn(12);
    REQUIRE(++received < 100);
}

/* Each sample outlasts the slowest kernel tick. */
FRAME void has_slow_samples(void)
{
    static const struct profiler_runtime slow = {sizeof slow, .list_frames = list_slowly};
    REQUIRE(OF_AGENT(profiler_add_runtime)(&slow) == 0);
    after();
    printf("%d\n", received);
}

FRAME void never_retries(void)
{
    for (int i = 0; i < 300; i++) {
        for (int64_t end = clock_ns(CLOCK_THREAD_CPUTIME_ID) + MS / 2;
             clock_ns(CLOCK_THREAD_CPUTIME_ID) < end;)
            REQUIRE(poll(NULL, 0, 0) == 0);
        REQUIRE(poll(NULL, 0, 1) == 0);
        nap(1);
    }
}

static unsigned char *use_alternate_stack(size_t size)
{
    enum { GUARD = 1 << 16 };
    unsigned char *memory = mmap(NULL, 2 * GUARD, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(memory != MAP_FAILED && mprotect(memory + GUARD, GUARD, PROT_READ | PROT_WRITE) == 0);
    memset(memory + GUARD, 0x5a, size);
    REQUIRE(sigaltstack(&(stack_t){.ss_sp = memory + GUARD, .ss_size = size}, NULL) == 0);
    return memory + GUARD;
}

static size_t bytes_used(const unsigned char *stack, size_t size)
{
    size_t untouched = 0;
    while (untouched < size && stack[untouched] == 0x5a)
        untouched++;
    return size - untouched;
}

/* Prints how much more of it the ticks used than an empty handler does. */
FRAME void measures_alternate_stack(void)
{
    enum { SIZE = 1 << 15 };
    unsigned char *stack = use_alternate_stack(SIZE);
    mask_all_signals(SIG_UNBLOCK);
    struct sigaction action = {.sa_handler = count, .sa_flags = SA_ONSTACK};
    sigfillset(&action.sa_mask);
    REQUIRE(sigaction(SIGUSR1, &action, NULL) == 0);
    before();
    after();
    size_t by_ticks = bytes_used(stack, SIZE);
    mask_all_signals(SIG_BLOCK);
    memset(stack, 0x5a, SIZE);
    sigset_t others;
    sigfillset(&others);
    sigdelset(&others, SIGUSR1);
    raise(SIGUSR1);
    sigsuspend(&others);
    printf("%ld\n", (long)by_ticks - (long)bytes_used(stack, SIZE));
}

FRAME void has_tiny_alternate_stack(void)
{
    use_alternate_stack(2048);
    after();
}

FRAME void *in_small_thread(void *unused)
{
    after();
    return unused;
}

FRAME void has_smallest_thread(void)
{
    pthread_attr_t options;
    pthread_t thread;
    pthread_attr_init(&options);
    REQUIRE(pthread_attr_setstacksize(&options, PTHREAD_STACK_MIN) == 0);
    REQUIRE(pthread_create(&thread, &options, in_small_thread, NULL) == 0);
    join(thread);
}

/* Each program runs the next with a tick pending. The last is not profiled, and unblocks it. */
FRAME void execs(void)
{
    int left = number_from("LEFT");
    mask_all_signals(SIG_UNBLOCK);
    if (left == 0)
        return;
    if (left % 2)
        mask_all_signals(SIG_BLOCK);
    burn(10);
    char number[16];
    snprintf(number, sizeof number, "%d", left - 1);
    setenv("LEFT", number, 1);
    if (left == 1)
        unsetenv("LD_PRELOAD");
    execl("/proc/self/exe", "signals", "execs", NULL);
    abort();
}

PLAY_ONE_OF(SCENARIO(own_sigprof), SCENARIO(takes_sigurg), SCENARIO(takes_sigurg_by_signal),
            SCENARIO(takes_every_signal), SCENARIO(resets_every_signal),
            SCENARIO(resets_in_vfork_child), SCENARIO(takes_sigurg_unseen),
            SCENARIO(raises_sigusr1), SCENARIO(blocks_in_a_thread), SCENARIO(blocks_for_a_while),
            SCENARIO(waits_for_any), SCENARIO(reads_any), SCENARIO(never_retries),
            SCENARIO(measures_alternate_stack), SCENARIO(has_tiny_alternate_stack),
            SCENARIO(has_smallest_thread), SCENARIO(execs), SCENARIO(reads_any_in_another_thread),
            SCENARIO(reads_any_from_before_the_start), SCENARIO(reads_sigurg),
            SCENARIO(opens_signals_only_to_wait), SCENARIO(has_slow_samples),
            SCENARIO(passes_on_a_full_mask), SCENARIO(takes_sigurg_by_old_name))
