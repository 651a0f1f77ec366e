/* Programs that spend their time waiting. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdatomic.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include "scenario.h"

enum { WAIT_MS = 600 };

static pthread_mutex_t held = PTHREAD_MUTEX_INITIALIZER;
static atomic_bool is_done;

FRAME void in_sleep(void)
{
    nap(WAIT_MS);
}

FRAME void in_poll(void)
{
    REQUIRE(poll(NULL, 0, WAIT_MS) == 0);
}

FRAME void in_recv(void)
{
    int ends[2];
    char byte;
    struct timeval patience = {0, WAIT_MS * 1000};
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    REQUIRE(setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience) == 0);
    REQUIRE(recv(ends[0], &byte, 1, 0) < 0 && errno == EAGAIN);
}

FRAME void in_mutex(void)
{
    pthread_mutex_lock(&held);
}

FRAME void in_loop(void)
{
    while (!is_done)
        burn(1);
}

/* Prints how long it took. */
FRAME void *timed(void *argument)
{
    const struct scenario *wait = argument;
    pthread_setname_np(pthread_self(), wait->name);
    int64_t start = clock_ns(CLOCK_MONOTONIC);
    wait->play();
    printf("%s %lld\n", wait->name, (long long)(clock_ns(CLOCK_MONOTONIC) - start));
    return NULL;
}

FRAME void every_way(void)
{
    static struct scenario waits[] = {SCENARIO(in_sleep), SCENARIO(in_poll), SCENARIO(in_recv),
                                      SCENARIO(in_mutex), SCENARIO(in_loop)};
    pthread_t threads[5];
    pthread_mutex_lock(&held);
    for (int i = 0; i < 5; i++)
        threads[i] = spawn(timed, &waits[i]);
    nap(WAIT_MS);
    pthread_mutex_unlock(&held);
    is_done = true;
    for (int i = 0; i < 5; i++)
        join(threads[i]);
}

FRAME void one_then_another(void)
{
    timed(&(struct scenario)SCENARIO(in_sleep));
    timed(&(struct scenario)SCENARIO(in_poll));
}

FRAME void as_other_user(void)
{
    enum { NOBODY = 65534 };
    REQUIRE(getuid() == 0 ? seteuid(NOBODY) == 0 : prctl(PR_SET_DUMPABLE, 0) == 0);
    join(spawn(timed, &(struct scenario)SCENARIO(in_sleep)));
    REQUIRE(seteuid(getuid()) == 0);
}

FRAME void expects_lowest_descriptor(void)
{
    int lowest = open("/dev/null", O_RDONLY);
    nap(100);
    while (clock_ns(CLOCK_THREAD_CPUTIME_ID) < 200 * MS) {
        close(lowest);
        REQUIRE(open("/dev/null", O_RDONLY) == lowest);
    }
}

FRAME void *outlive_main(void *unused)
{
    nap(300);
    printf("flushed at exit\n");
    return unused;
}

FRAME void ends_by_pthread_exit(void)
{
    spawn(outlive_main, NULL);
    pthread_exit(NULL);
}

FRAME void child_ends_by_pthread_exit(void)
{
    pid_t child = fork();
    if (child == 0) {
        printf("flushed at exit\n");
        pthread_exit(NULL);
    }
    reap(child);
}

/* An agent's thread that left a signal open would take it, and the default action would kill. */
FRAME void awaits_sigterm(void)
{
    sigset_t term;
    int number;
    sigemptyset(&term);
    sigaddset(&term, SIGTERM);
    sigprocmask(SIG_BLOCK, &term, NULL);
    nap(100);
    kill(getpid(), SIGTERM);
    nap(100);
    REQUIRE(sigwait(&term, &number) == 0);
}

static void fork_unseen(void (*in_child)(void))
{
    __typeof__(&fork) unhooked = dlsym(RTLD_DEFAULT, "fork");
    pid_t child = unhooked();
    if (child == 0 && in_child)
        in_child();
    if (child == 0)
        exit(0);
    printf("child %d\n", child);
    reap(child);
}

FRAME void forks_unseen(void)
{
    fork_unseen(NULL);
}

static void await_sleeper(void)
{
    join(spawn(timed, &(struct scenario)SCENARIO(in_sleep)));
}

FRAME void waits_unwatched(void)
{
    fork_unseen(await_sleeper);
}

/* The last thread of a forked child cannot end by returning on musl before 1.2.5. */
static void *sleep_and_exit(void *unused)
{
    (void)unused;
    timed(&(struct scenario)SCENARIO(in_sleep));
    exit(0);
}

static void leave_sleeper_behind(void)
{
    spawn(sleep_and_exit, NULL);
    pthread_exit(NULL);
}

FRAME void ends_unwatched(void)
{
    fork_unseen(leave_sleeper_behind);
}

PLAY_ONE_OF(SCENARIO(every_way), SCENARIO(one_then_another), SCENARIO(as_other_user),
            SCENARIO(expects_lowest_descriptor), SCENARIO(ends_by_pthread_exit),
            SCENARIO(awaits_sigterm), SCENARIO(forks_unseen), SCENARIO(waits_unwatched),
            SCENARIO(ends_unwatched), SCENARIO(child_ends_by_pthread_exit))
