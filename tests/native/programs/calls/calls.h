/* What the programs for the socket, lock and mmap events share. All sockets are on loopback. */
#ifndef CALLS_H
#define CALLS_H

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

#include "fixture.h"

#define PAGE ((size_t)sysconf(_SC_PAGESIZE))

/* Tells the test what the profile should show for the calling function. */
#define EXPECT(value) printf("%s %ld\n", __func__, (long)(value))

static inline uint64_t now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static inline uint64_t next_random(uint64_t *state)
{
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return *state >> 33;
}

static inline pthread_t start_thread(void *(*work)(void *), void *argument)
{
    pthread_t thread;
    REQUIRE(pthread_create(&thread, NULL, work, argument) == 0);
    return thread;
}

/* Has SIGALRM run `handler` every so often; never again for 0. */
static inline void interrupt_every(long microseconds, void (*handler)(int))
{
    struct sigaction action = {.sa_handler = handler, .sa_flags = SA_RESTART};
    struct itimerval timer = {{0, microseconds}, {0, microseconds}};
    REQUIRE(sigaction(SIGALRM, &action, NULL) == 0 && setitimer(ITIMER_REAL, &timer, NULL) == 0);
}

static inline struct sockaddr_in loopback(uint16_t port)
{
    return (struct sockaddr_in){AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
}

static inline struct sockaddr_in address_of(int fd)
{
    struct sockaddr_in address = {0};
    socklen_t length = sizeof address;
    REQUIRE(getsockname(fd, (struct sockaddr *)&address, &length) == 0);
    return address;
}

static inline int bound_socket(int type)
{
    struct sockaddr_in address = loopback(0);
    int fd = socket(AF_INET, type, 0);
    REQUIRE(bind(fd, (struct sockaddr *)&address, sizeof address) == 0);
    return fd;
}

static inline int listening_socket(void)
{
    int fd = bound_socket(SOCK_STREAM);
    REQUIRE(listen(fd, 16) == 0);
    return fd;
}

static inline int connect_to(int server, int type)
{
    struct sockaddr_in address = address_of(server);
    int fd = socket(AF_INET, type, 0);
    REQUIRE(connect(fd, (struct sockaddr *)&address, sizeof address) == 0);
    return fd;
}

static inline char *map_pages(void *at, size_t pages, int flags)
{
    char *start =
        mmap(at, pages * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
    REQUIRE(start != MAP_FAILED);
    return start;
}

#endif
