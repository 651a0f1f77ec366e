/* A program that plays one of several scenes: `program SCENE [ARGUMENT]...`. */
#ifndef SCENES_H
#define SCENES_H

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "fixture.h"
#include "hookprof.h"

struct scene {
    const char *name;
    void (*play)(void);
};

static char *program;
static char **arguments;

#define SCENE(function)       \
    {                         \
#function, (function) \
    }
#define SCENES(...)                                                          \
    int main(int argc, char **argv)                                          \
    {                                                                        \
        static const struct scene scenes[] = {__VA_ARGS__, {NULL}};          \
        const struct scene *scene = scenes;                                  \
        while (scene->name && argc > 1 && strcmp(scene->name, argv[1]) != 0) \
            scene++;                                                         \
        REQUIRE(argc > 1 && scene->name);                                    \
        program = argv[0];                                                   \
        arguments = argv + 2;                                                \
        scene->play();                                                       \
        return 0;                                                            \
    }

/* Of a preloaded agent. */
#define AGENT(function) ((__typeof__(&(function)))dlsym(RTLD_DEFAULT, #function))

/* The tests know these two by their names and sizes. */
__attribute__((unused)) static FRAME void first(void)
{
    keep(malloc(1009));
}

__attribute__((unused)) static FRAME void second(void)
{
    keep(malloc(2003));
}

static inline void require_success_of(pid_t child)
{
    int status;
    REQUIRE(child > 0);
    while (waitpid(child, &status, 0) != child)
        REQUIRE(errno == EINTR);
    if (status != 0)
        fprintf(stderr, "the child ended with status %#x\n", status);
    REQUIRE(status == 0);
}

static inline pthread_t start_thread(void *(*routine)(void *), void *argument, size_t stack_size)
{
    pthread_t thread;
    pthread_attr_t options;
    pthread_attr_init(&options);
    REQUIRE(stack_size == 0 || pthread_attr_setstacksize(&options, stack_size) == 0);
    REQUIRE(pthread_create(&thread, &options, routine, argument) == 0);
    return thread;
}

/* A number from /proc/self/status, such as "VmRSS:". */
static inline long own_status(const char *name)
{
    char text[4096] = "";
    int fd = open("/proc/self/status", O_RDONLY);
    REQUIRE(read(fd, text, sizeof text - 1) > 0 && close(fd) == 0 && strstr(text, name));
    return atol(strstr(text, name) + strlen(name));
}

static inline void print_reply(void *stream, const char *data, size_t size)
{
    if (stream)
        fwrite(data, 1, size, stream);
}

#endif
