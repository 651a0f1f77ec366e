/* Programs that have their own plans for descriptors, memory, threads and signals. */
#include <sched.h>
#include <sys/prctl.h>

#include "scenes.h"

static void work_a_while(void)
{
    for (int i = 0; i < 30; i++) {
        for (int j = 0; j < 500; j++)
            free(malloc(100));
        usleep(1000);
    }
}

/* The files stay open while the process exits. */
static void reuse_all(void)
{
    enum { FILES = 20 };
    work_a_while();
    for (int fd = 0; fd < 1024; fd++)
        close(fd);
    for (int fd = 0; fd < FILES; fd++) {
        char name[20];
        snprintf(name, sizeof name, "%d.own", fd);
        REQUIRE(open(name, O_RDWR | O_CREAT, 0600) == fd && write(fd, "mine", 4) == 4);
        REQUIRE(lseek(fd, 0, SEEK_SET) == 0);
    }
    first();
    work_a_while();
    for (int fd = 0; fd < FILES; fd++)
        REQUIRE(lseek(fd, 0, SEEK_CUR) == 0);
}

static void never_rest(void)
{
    prctl(PR_SET_TIMERSLACK, 1);
    for (int i = 0; i < 20000; i++)
        usleep(10);
}

/* As databases and real-time programs do. Prints what a profile then adds to the resident size. */
static void lock_all_memory(void)
{
    void *agent = dlopen(arguments[0], RTLD_NOW);
    if (mlockall(MCL_CURRENT | MCL_FUTURE) != 0)
        return;
    long before_kib = own_status("VmRSS:");
    REQUIRE(((__typeof__(&profiler_start))dlsym(agent, "profiler_start"))(arguments[1]) == 0);
    work_a_while();
    printf("%ld\n", own_status("VmRSS:") - before_kib);
}

static void close_stderr(void)
{
    close(STDERR_FILENO);
}

/* As GNU's tools do. */
static void close_stderr_at_exit(void)
{
    atexit(close_stderr);
    first();
}

static void lose_stderrs_reader(void)
{
    char byte;
    REQUIRE(read(STDIN_FILENO, &byte, 1) == 0);
    first();
}

static void print_footprint(void)
{
    work_a_while();
    for (int fd = 0; fd < 1024; fd++)
        if (fcntl(fd, F_GETFD) >= 0)
            printf("descriptor %d\n", fd);
    printf("threads %ld\n", own_status("Threads:"));
    char line[256];
    FILE *status = fopen("/proc/self/status", "r");
    while (fgets(line, sizeof line, status))
        if (strncmp(line, "Sig", 3) == 0 && line[3] != 'Q')
            fputs(line, stdout);
}

/* The kernel refuses this, as it does a new user namespace, unless there is just one thread. */
static void be_alone(void)
{
    work_a_while();
    REQUIRE(unshare(CLONE_THREAD) == 0);
}

/* A thread of the agent's that left SIGTERM open would die of it, and the process with it. */
static void wait_for_sigterm(void)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    work_a_while();
    kill(getpid(), SIGTERM);
    work_a_while();
    int signal;
    REQUIRE(sigwait(&signals, &signal) == 0 && signal == SIGTERM);
    first();
}

SCENES(SCENE(reuse_all), SCENE(never_rest), SCENE(lock_all_memory), SCENE(close_stderr_at_exit),
       SCENE(lose_stderrs_reader), SCENE(print_footprint), SCENE(be_alone), SCENE(wait_for_sigterm))
