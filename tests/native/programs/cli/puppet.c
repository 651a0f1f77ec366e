/* Does as it is told. Each argument is one order, "NAME" or "NAME=NUMBER". After the order
 * "listen" it takes one order a line from standard input, and prints "done" after each. */
#include <signal.h>
#include <stdint.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "work.h"

static volatile sig_atomic_t signals_caught;

FRAME static void leak(long size)
{
    keep(malloc(size));
}

FRAME static void hoard(long size)
{
    keep(malloc(size));
}

FRAME static void churn(long size)
{
    void *block = malloc(size);
    keep(block);
    free(block);
}

FRAME static void spin(long milliseconds)
{
    burn(milliseconds);
}

FRAME static void warm_up(long milliseconds)
{
    spin(milliseconds);
}

/* A child that leaks and ends. */
static void child(long size)
{
    pid_t pid = fork();
    if (pid == 0) {
        hoard(size);
        _exit(0);
    }
    REQUIRE(waitpid(pid, NULL, 0) == pid);
}

static void children(long count)
{
    while (count-- > 0)
        child(1000);
}

/* A child that leaks and stays for as long as this process does, or else for a minute. */
static void companion(long size)
{
    int ready[2];
    char byte = 0;
    REQUIRE(pipe(ready) == 0);
    pid_t parent = getpid();
    if (fork() == 0) {
        hoard(size);
        REQUIRE(write(ready[1], &byte, 1) == 1);
        for (int i = 0; i < 6000 && getppid() == parent; i++)
            usleep(10000);
        _exit(0);
    }
    REQUIRE(read(ready[0], &byte, 1) == 1);
}

/* Ends, and leaves a child that stays until its input ends. */
static void become_daemon(long unused)
{
    (void)unused;
    if (fork() != 0)
        _exit(0);
    _exit((int)read(STDIN_FILENO, &(char){0}, 1));
}

static void count_signal(int number)
{
    (void)number;
    signals_caught++;
}

static void catch_signal(long number)
{
    sigaction((int)number, &(struct sigaction){.sa_handler = count_signal, .sa_flags = SA_RESTART},
              NULL);
}

static void print_caught(long unused)
{
    (void)unused;
    dprintf(STDOUT_FILENO, "%d\n", signals_caught);
}

static void print_pid(long unused)
{
    (void)unused;
    dprintf(STDOUT_FILENO, "%d\n", getpid());
}

static void end_by_signal(long number)
{
    raise((int)number);
}

static void crash(long address)
{
    *(volatile int *)address = 1;
}

static void end_with_exit(long status)
{
    exit((int)status);
}

static void end_at_once(long status)
{
    _exit((int)status);
}

static void become_sleeper(long unused)
{
    (void)unused;
    execlp("sleep", "sleep", "60", NULL);
}

/* Ends as Debian's shell, a glibc program, does when it is told to exit with this status. */
static void end_like_shell(long status)
{
    char script[32];
    snprintf(script, sizeof script, "exit %ld", status);
    pid_t pid = fork();
    if (pid == 0)
        _exit(execl("/bin/sh", "sh", "-c", script, NULL));
    int outcome = 0;
    REQUIRE(waitpid(pid, &outcome, 0) == pid);
    exit(WEXITSTATUS(outcome));
}

/* A wild write, as from a bug: junk in every 50th word from this offset of the recording on. */
static void scribble(long offset)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    char line[512] = "";
    while (!strstr(line, "hookprof-recording"))
        REQUIRE(maps && fgets(line, sizeof line, maps));
    uint32_t *words = (uint32_t *)strtoul(line, NULL, 16);
    uint32_t junk = (uint32_t)offset;
    for (long i = offset / 4; i < (2 << 20) / 4; i += 1 + junk % 100) {
        junk = junk * 1664525 + 1013904223;
        words[i] = junk >> (junk >> 27);
    }
    _exit(0);
}

static void listen_for_orders(long unused);

static const struct {
    const char *name;
    void (*obey)(long number);
} orders[] = {
    {"leak", leak},
    {"hoard", hoard},
    {"churn", churn},
    {"spin", spin},
    {"warm_up", warm_up},
    {"child", child},
    {"children", children},
    {"companion", companion},
    {"catch", catch_signal},
    {"caught", print_caught},
    {"pid", print_pid},
    {"raise", end_by_signal},
    {"crash", crash},
    {"exit", end_with_exit},
    {"_exit", end_at_once},
    {"exec", become_sleeper},
    {"scribble", scribble},
    {"listen", listen_for_orders},
    {"shell", end_like_shell},
    {"daemon", become_daemon},
};

static void obey(char *order)
{
    char *number = strchr(order, '=');
    if (number)
        *number++ = '\0';
    size_t i = 0;
    while (strcmp(order, orders[i].name) != 0)
        REQUIRE(++i < sizeof orders / sizeof orders[0]);
    orders[i].obey(number ? strtol(number, NULL, 10) : 0);
}

/* Without stdio, whose buffers would show in the profile. */
static void listen_for_orders(long unused)
{
    (void)unused;
    for (;;) {
        REQUIRE(write(STDOUT_FILENO, "done\n", 5) == 5);
        char line[64];
        size_t length = 0;
        do {
            if (length == sizeof line || read(STDIN_FILENO, &line[length], 1) != 1)
                return;
        } while (line[length++] != '\n');
        line[length - 1] = '\0';
        obey(line);
    }
}

int main(int count, char **words)
{
    for (int i = 1; i < count; i++)
        obey(words[i]);
    return 0;
}
