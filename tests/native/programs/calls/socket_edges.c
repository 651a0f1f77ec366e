/* Socket calls in awkward places. usage: socket_edges CASE */
#include "calls.h"

static int ends[2], signal_ends[2];
static char data[65536];
static _Atomic long handled;

FRAME static void in_handler(int signal)
{
    char byte = (char)signal;
    REQUIRE(write(signal_ends[0], &byte, 1) == 1 && read(signal_ends[1], &byte, 1) == 1);
    handled++;
}

FRAME static void interrupted(void)
{
    long rounds = 0;
    interrupt_every(500, in_handler);
    for (; handled < 300; rounds++) {
        errno = EDOM;
        REQUIRE(send(ends[0], data, 3, 0) == 3 && recv(ends[1], data, 3, 0) == 3 && errno == EDOM);
    }
    interrupt_every(0, SIG_IGN);
    printf("in_handler %ld\n", 2 * handled);
    EXPECT(6 * rounds);
}

static void note_cleanup(void *has_run)
{
    *(bool *)has_run = true;
}

FRAME static void after_cancel(void *unused)
{
    (void)unused;
    REQUIRE(write(signal_ends[0], data, 5) == 5);
}

static void *block_in_recv(void *has_run)
{
    pthread_cleanup_push(note_cleanup, has_run);
    pthread_cleanup_push(after_cancel, NULL);
    recv(ends[1], data, 1, 0);
    pthread_cleanup_pop(0);
    pthread_cleanup_pop(0);
    return NULL;
}

static void cancelled(void)
{
    enum { THREADS = 10 };
    for (int i = 0; i < THREADS; i++) {
        bool has_run = false;
        void *result = NULL;
        pthread_t thread = start_thread(block_in_recv, &has_run);
        usleep(i * 500);
        REQUIRE(pthread_cancel(thread) == 0 && pthread_join(thread, &result) == 0);
        REQUIRE(result == PTHREAD_CANCELED && has_run);
    }
    printf("after_cancel %d\n", 5 * THREADS);
}

#define SHOW(call)                                           \
    do {                                                     \
        errno = EDOM;                                        \
        long result = (call);                                \
        printf("%s: %ld, errno %d\n", #call, result, errno); \
    } while (0)

static void failing(void)
{
    void *bad = mmap(NULL, PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    int udp = bound_socket(SOCK_DGRAM);
    int file = open("/dev/null", O_RDWR);
    struct msghdr bad_name = {.msg_name = bad, .msg_namelen = 16};
    SHOW(write(file, data, 1));
    SHOW(write(ends[0], data, 1));
    SHOW(write(-1, data, 1));
    SHOW(write(INT32_MAX, data, 1));
    SHOW(send(file, data, 1, 0));
    SHOW(recv(ends[0], data, 1, MSG_DONTWAIT));
    SHOW(recvfrom(ends[1], data, 1, 0, (struct sockaddr *)data, bad));
    SHOW(sendto(udp, data, 1, 0, (struct sockaddr *)bad, 16));
    SHOW(sendmsg(udp, &bad_name, 0));
    SHOW(connect(udp, (struct sockaddr *)bad, 16));
    SHOW(connect(file, (struct sockaddr *)bad, 16));
    SHOW(accept(udp, NULL, NULL));
    SHOW(dup2(-1, 100));
    SHOW(close(-1));
#ifdef __GLIBC__ /* musl reads the message itself */
    SHOW(sendmsg(udp, bad, 0));
    SHOW(sendmmsg(udp, bad, 1, 0));
    SHOW(recvmsg(udp, bad, MSG_DONTWAIT));
#endif
}

static void close_and_wake(int signal)
{
    (void)signal;
    close(ends[1]);
}

static void closed_meanwhile(void)
{
    struct sigaction action = {.sa_handler = close_and_wake};
    struct itimerval timer = {{0, 200000}, {0, 200000}};
    REQUIRE(sigaction(SIGALRM, &action, NULL) == 0 && setitimer(ITIMER_REAL, &timer, NULL) == 0);
    REQUIRE(read(ends[1], data, 1) == -1 && errno == EINTR);
    interrupt_every(0, SIG_IGN);
}

static void *answer_late(void *unused)
{
    for (int i = 0; i < 20; i++) {
        usleep(10000);
        REQUIRE(write(signal_ends[0], data, 1) == 1);
    }
    return unused;
}

FRAME static void waiting(void)
{
    pthread_t thread = start_thread(answer_late, NULL);
    uint64_t start = now_ns();
    for (int i = 0; i < 20; i++)
        REQUIRE(read(signal_ends[1], data, 1) == 1);
    EXPECT(now_ns() - start);
    pthread_join(thread, NULL);
}

#define TRAFFIC(name, size, rounds)                                                               \
    FRAME static void name(void)                                                                  \
    {                                                                                             \
        for (int i = 0; i < (rounds); i++)                                                        \
            REQUIRE(write(ends[0], data, size) == (size) && read(ends[1], data, size) == (size)); \
        EXPECT(2L * (size) * (rounds));                                                           \
    }

TRAFFIC(small_calls, 10, 60000)
TRAFFIC(large_calls, 30000, 15000)

int main(int argc, char **argv)
{
    REQUIRE(argc == 2 && socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0 &&
            socketpair(AF_UNIX, SOCK_STREAM, 0, signal_ends) == 0);
    if (strcmp(argv[1], "interrupted") == 0)
        interrupted();
    if (strcmp(argv[1], "cancelled") == 0)
        cancelled();
    if (strcmp(argv[1], "failing") == 0)
        failing();
    if (strcmp(argv[1], "closed") == 0)
        closed_meanwhile();
    if (strcmp(argv[1], "waiting") == 0)
        waiting();
    if (strcmp(argv[1], "traffic") == 0) {
        small_calls();
        large_calls();
    }
    return 0;
}
