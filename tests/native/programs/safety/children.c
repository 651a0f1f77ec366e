/* Every way to make a child. The first process calls first(), and its children second(). */
#include <link.h>
#include <spawn.h>
#include <sys/syscall.h>
#include <sys/time.h>

#include "scenes.h"

static atomic_bool is_over;

static void *keep_busy(void *unused)
{
    while (!is_over) {
        free(realloc(malloc(100), 200));
        keep(dlsym(RTLD_DEFAULT, "puts"));
    }
    return unused;
}

static void fork_under_load(void)
{
    pthread_t threads[] = {start_thread(keep_busy, NULL, 0), start_thread(keep_busy, NULL, 0)};
    first();
    for (int i = 0; i < 20; i++) {
        pid_t child = fork();
        if (child == 0) {
            second();
            REQUIRE(dlopen(arguments[0], RTLD_NOW));
            exit(0);
        }
        require_success_of(child);
    }
    is_over = true;
    pthread_join(threads[0], NULL);
    pthread_join(threads[1], NULL);
}

static volatile sig_atomic_t is_child, forks;

static void fork_soon(void)
{
    struct itimerval soon = {.it_value.tv_usec = 200 + 37 * (forks % 20)};
    setitimer(ITIMER_REAL, &soon, NULL);
}

static void fork_and_go_on(int signal)
{
    int saved_errno = errno;
    pid_t child = fork();
    is_child = child == 0;
    if (!is_child) {
        require_success_of(child);
        if (++forks < atoi(arguments[0]))
            fork_soon();
    }
    errno = saved_errno;
}

/* The children return from the handler into whatever it interrupted. Prints the times it worked. */
static void fork_in_the_middle_of(void (*work)(void))
{
    long times = 0;
    signal(SIGALRM, fork_and_go_on);
    for (fork_soon(); !is_child && forks < atoi(arguments[0]); times++)
        work();
    signal(SIGALRM, SIG_IGN);
    if (is_child) {
        second();
        _exit(0);
    }
    first();
    printf("%ld\n", times);
}

static FRAME void churn(void)
{
    free(malloc(100));
}

static void fork_in_sample(void)
{
    fork_in_the_middle_of(churn);
}

static __typeof__(&profiler_execute) execute;

static void report(void)
{
    if (execute("dump,text,nolines", print_reply, NULL) != 0) {
        fprintf(stderr, "%s\n", AGENT(profiler_last_error)());
        abort();
    }
}

static void fork_in_report(void)
{
    execute = AGENT(profiler_execute);
    churn();
    fork_in_the_middle_of(report);
}

static void *keep_reporting(void *unused)
{
    while (!is_over)
        report();
    return unused;
}

static pid_t fork_without_handlers(void)
{
    return (pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
}

/* The thread that has the turn at the profiler does not exist in the child. */
static void fork_beside_report(void)
{
    execute = AGENT(profiler_execute);
    first();
    pthread_t thread = start_thread(keep_reporting, NULL, 0);
    for (int i = 0; i < 10; i++) {
        usleep(3000);
        pid_t child = strcmp(arguments[0], "clone") == 0 ? fork_without_handlers() : fork();
        if (child == 0) {
            alarm(20);
            syscall(SYS_exit_group, execute("status", NULL, NULL) != 0);
        }
        require_success_of(child);
    }
    is_over = true;
    pthread_join(thread, NULL);
}

typedef int visitor(struct dl_phdr_info *, size_t, void *);
static atomic_bool is_lingering;

static int linger(struct dl_phdr_info *info, size_t size, void *unused)
{
    is_lingering = true;
    usleep(50000);
    is_lingering = false;
    return 1;
}

/* It stands in for libc's, to make other threads' stays in the loader's lock long. */
#ifdef LINGER
int dl_iterate_phdr(visitor *visit, void *context)
{
    static int (*real)(visitor *, void *);
    if (!real)
        real = (int (*)(visitor *, void *))dlsym(RTLD_NEXT, "dl_iterate_phdr");
    if (syscall(SYS_gettid) != getpid() && !is_over)
        real(linger, NULL);
    return real(visit, context);
}
#endif

static void fork_while_agent_is_in_loader(void)
{
    ((void (*)(void))dlsym(dlopen(arguments[0], RTLD_NOW), "plugin_work"))();
    while (!is_lingering)
        usleep(1000);
    pid_t child = fork();
    is_over = true;
    if (child == 0) {
        alarm(20);
        syscall(SYS_exit_group, !dlopen(arguments[1], RTLD_NOW));
    }
    require_success_of(child);
}

static void raw_clone(void)
{
    __typeof__(&profiler_stop) stop = AGENT(profiler_stop);
    pid_t child = fork_without_handlers();
    if (child == 0) {
        second();
        if (arguments[0])
            stop();
        exit(0);
    }
    require_success_of(child);
    REQUIRE(access("out.collapsed", F_OK) != 0);
    first();
}

static void vfork_that_fails(void)
{
    /* NOLINTBEGIN(*vfork*,*Vfork*): as shells do it */
    pid_t child = vfork();
    if (child == 0) {
        dup2(STDIN_FILENO, STDERR_FILENO);
        execl("missing", "missing", NULL);
        _exit(0);
    }
    /* NOLINTEND(*vfork*,*Vfork*) */
    require_success_of(child);
    REQUIRE(access("out.collapsed", F_OK) != 0);
    first();
}

static void spawn_with(char **environment)
{
    pid_t child;
    char *line[] = {program, "second", NULL};
    first();
    REQUIRE(chdir("/") == 0 && posix_spawn(&child, program, NULL, NULL, line, environment) == 0);
    require_success_of(child);
    printf("%d\n", (int)child);
}

static void spawn(void)
{
    spawn_with(environ);
}

static void spawn_with_another_command(void)
{
    setenv("HOOKPROF_COMMAND", arguments[0], 1);
    spawn();
}

/* As bash and Go do, which never look at `environ`. */
static void spawn_with_kernels_environment(void)
{
    char **end = arguments;
    while (*end)
        end++;
    spawn_with(end + 1);
}

static void exec(void)
{
    first();
    REQUIRE(chdir("/") == 0 && execl(program, program, "second", NULL) == 0);
}

/* It keeps one descriptor, by which the test knows when it has ended. */
static void daemonize(void)
{
    first();
    REQUIRE(dup2(STDOUT_FILENO, 100) == 100);
    if (fork() != 0)
        exit(0);
    REQUIRE(daemon(0, 0) == 0);
    for (int fd = 0; fd < 100; fd++)
        close(fd);
    second();
    dprintf(100, "%d\n", (int)getpid());
}

SCENES(SCENE(second), SCENE(fork_under_load), SCENE(fork_in_sample), SCENE(fork_in_report),
       SCENE(fork_beside_report), SCENE(fork_while_agent_is_in_loader), SCENE(raw_clone),
       SCENE(vfork_that_fails), SCENE(spawn), SCENE(spawn_with_another_command),
       SCENE(spawn_with_kernels_environment), SCENE(exec), SCENE(daemonize))
