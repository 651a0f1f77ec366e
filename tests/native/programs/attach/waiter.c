/* waiter CALL MILLISECONDS: blocks once, and reports how the call ended and how long it took.
 * SIGUSR1 has a handler. */
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <sys/epoll.h>
#include <sys/select.h>
#include <sys/socket.h>

#include "target.h"

static int milliseconds;
static struct timespec duration;

static int timed_out_unless(int failure, int expected)
{
    errno = failure == expected ? ERRNO_MARK : failure;
    return failure == expected ? 0 : -1;
}

static int in_nanosleep(void)
{
    return nanosleep(&duration, NULL);
}

static int in_poll(void)
{
    return poll(NULL, 0, milliseconds);
}

static int in_select(void)
{
    return select(0, NULL, NULL, NULL, &(struct timeval){duration.tv_sec, duration.tv_nsec / 1000});
}

static int in_epoll_wait(void)
{
    struct epoll_event event;
    return epoll_wait(epoll_create1(0), &event, 1, milliseconds);
}

/* These two open SIGUSR2 for the length of the call. */
static int in_epoll_pwait(void)
{
    struct epoll_event event;
    return epoll_pwait(epoll_create1(0), &event, 1, milliseconds, &(sigset_t){0});
}

static int in_ppoll(void)
{
    return ppoll(NULL, 0, &duration, &(sigset_t){0});
}

static int in_sem_timedwait(void)
{
    sem_t never;
    struct timespec deadline;
    sem_init(&never, 0, 0);
    clock_gettime(CLOCK_REALTIME, &deadline);
    long nanoseconds = deadline.tv_nsec + duration.tv_nsec;
    deadline.tv_sec += duration.tv_sec + nanoseconds / 1000000000;
    deadline.tv_nsec = nanoseconds % 1000000000;
    REQUIRE(sem_timedwait(&never, &deadline) < 0);
    return timed_out_unless(errno, ETIMEDOUT);
}

static int in_sigtimedwait(void)
{
    REQUIRE(sigtimedwait(&(sigset_t){0}, NULL, &duration) < 0);
    return timed_out_unless(errno, EAGAIN);
}

static int in_recv(void)
{
    int ends[2];
    char byte;
    struct timeval limit = {duration.tv_sec, duration.tv_nsec / 1000};
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    REQUIRE(setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit) == 0);
    REQUIRE(recv(ends[0], &byte, 1, 0) < 0);
    return timed_out_unless(errno, EAGAIN);
}

static void ignore(int signal)
{
    (void)signal;
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        int (*wait)(void);
    } calls[] = {
        {"nanosleep", in_nanosleep},
        {"poll", in_poll},
        {"select", in_select},
        {"epoll_wait", in_epoll_wait},
        {"epoll_pwait", in_epoll_pwait},
        {"ppoll", in_ppoll},
        {"sem_timedwait", in_sem_timedwait},
        {"sigtimedwait", in_sigtimedwait},
        {"recv", in_recv},
    };
    REQUIRE(argc == 3);
    milliseconds = atoi(argv[2]);
    duration = (struct timespec){milliseconds / 1000, milliseconds % 1000 * 1000000L};
    size_t chosen = 0;
    while (strcmp(calls[chosen].name, argv[1]) != 0)
        REQUIRE(++chosen < sizeof calls / sizeof *calls);
    handle(SIGUSR1, ignore);
    int64_t began = now_us();
    begin();
    int result = calls[chosen].wait();
    const char *ending = errno == EINTR ? "interrupted" : "wrong";
    printf("%s %d\n", result == 0 && errno == ERRNO_MARK ? "timed-out" : ending,
           (int)((now_us() - began) / 1000));
    fflush(stdout);
    return sleep_until_the_end();
}
