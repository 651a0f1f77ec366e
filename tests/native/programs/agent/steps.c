/* Opens the agent that is named first, then takes the steps in the other arguments:
 *
 *     start:COMMAND  stop  dump:OPTIONS  execute:COMMAND    print "= RESULT ERROR"
 *     first:BYTES  second:BYTES     allocate, each in a function of its own
 *     free                          frees the newest block
 *     mkdir:PATH  rmdir:PATH  chdir:PATH  dlclose  sleep:MS
 *
 * A reply is printed before its result. */
#include <dlfcn.h>
#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "fixture.h"
#include "hookprof.h"

#define AGENT(function) ((__typeof__(&(function)))dlsym(agent, #function))

enum { SENTINEL = 12345 };

static void *agent;
static void *blocks[4096];
static int block_count;

static FRAME void first(size_t size)
{
    blocks[block_count++] = malloc(size);
}

static FRAME void second(size_t size)
{
    blocks[block_count++] = malloc(size);
}

static void print_reply(void *context, const char *data, size_t size)
{
    fwrite(data, 1, size, context);
}

static void call_agent(const char *name, const char *value)
{
    int result;
    errno = SENTINEL;
    if (strcmp(name, "start") == 0)
        result = AGENT(profiler_start)(value);
    else if (strcmp(name, "stop") == 0)
        result = AGENT(profiler_stop)();
    else if (strcmp(name, "dump") == 0)
        result = AGENT(profiler_dump)(value);
    else
        result = AGENT(profiler_execute)(value, print_reply, stdout);
    REQUIRE(errno == SENTINEL);
    printf("= %d %s\n", result, AGENT(profiler_last_error)());
}

static FRAME void take_step(const char *name, const char *value)
{
    unsigned long number = strtoul(value, NULL, 10);
    if (strcmp(name, "first") == 0)
        first(number);
    else if (strcmp(name, "second") == 0)
        second(number);
    else if (strcmp(name, "free") == 0)
        free(blocks[--block_count]);
    else if (strcmp(name, "mkdir") == 0)
        REQUIRE(mkdir(value, 0700) == 0);
    else if (strcmp(name, "rmdir") == 0)
        REQUIRE(rmdir(value) == 0);
    else if (strcmp(name, "chdir") == 0)
        REQUIRE(chdir(value) == 0);
    else if (strcmp(name, "dlclose") == 0)
        REQUIRE(dlclose(agent) == 0);
    else if (strcmp(name, "sleep") == 0)
        usleep(number * 1000);
    else
        call_agent(name, value);
}

FRAME int main(int argc, char **argv)
{
    static char buffer[BUFSIZ];
    setvbuf(stdout, buffer, _IOLBF, sizeof buffer);
    REQUIRE(argc > 1 && (agent = dlopen(argv[1], RTLD_NOW)));
    for (int i = 2; i < argc; i++) {
        char *value = argv[i];
        const char *name = strsep(&value, ":");
        take_step(name, value ? value : "");
    }
    return 0;
}
