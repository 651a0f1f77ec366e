/* The agent's start takes long here, as on a slow machine, so a tick is due when it returns.
 * The program waits, and works for each byte of input. With FLUSH_AFTER_MS, another thread empties
 * the queue of ticks that long after the command has begun to let the main thread go. */
#include <dlfcn.h>
#include <pthread.h>
#include <sys/epoll.h>

#include "target.h"
#include "work.h"

static __typeof__(&pthread_create) real_create;

/* Only the agent calls this. */
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): each libc has its own
int pthread_create(pthread_t *id, const pthread_attr_t *options, void *(*routine)(void *),
                   void *argument)
{
    int result = real_create(id, options, routine, argument);
    if (!getenv("FLUSH_AFTER_MS"))
        raise(SIGHUP); /* is ignored, and comes up before the tick */
    burn(100);
    return result;
}

FRAME static void work(void)
{
    burn(600);
    say("worked");
}

static bool main_is_held_with_a_tick(void)
{
    char line[200], state = 0;
    unsigned long pending = 0, blocked = 0;
    FILE *status = fopen("/proc/self/status", "r");
    while (status && fgets(line, sizeof line, status)) {
        sscanf(line, "State: %c", &state);
        sscanf(line, "SigPnd: %lx", &pending);
        sscanf(line, "SigBlk: %lx", &blocked);
    }
    REQUIRE(status && fclose(status) == 0);
    return state == 't' && (pending & ~blocked & 1UL << (SIGURG - 1));
}

static void *flush_ticks(void *unused)
{
    block(SIGTERM);
    while (!main_is_held_with_a_tick())
        usleep(500);
    usleep(1000 * number_from("FLUSH_AFTER_MS"));
    signal(SIGURG, SIG_IGN);
    return unused;
}

int main(void)
{
    *(void **)&real_create = dlsym(RTLD_NEXT, "pthread_create");
    /* This stays at the front of the thread's queue. */
    block(SIGPIPE);
    raise(SIGPIPE);
    handle(SIGHUP, SIG_IGN);
    pthread_t flusher;
    REQUIRE(!getenv("FLUSH_AFTER_MS") || real_create(&flusher, NULL, flush_ticks, NULL) == 0);
    struct epoll_event event = {.events = EPOLLIN};
    int input = epoll_create1(0);
    REQUIRE(epoll_ctl(input, EPOLL_CTL_ADD, STDIN_FILENO, &event) == 0);
    begin();
    for (char byte; epoll_wait(input, &event, 1, -1) == 1 && read(STDIN_FILENO, &byte, 1) == 1;)
        work();
    if (!is_ending)
        perror("epoll_wait");
    REQUIRE(is_ending);
    return finish();
}
