/* Socket calls, lock waits and mappings around a stop, a resume, a fork and a second start. */
#include <hookprof.h>
#include <sys/wait.h>

#include "calls.h"

static int ends[2];

static char *do_everything(void)
{
    static const struct timespec past = {1, 0};
    static pthread_mutex_t held = PTHREAD_MUTEX_INITIALIZER;
    char data[5] = "";
    REQUIRE(write(ends[0], data, 5) == 5 && read(ends[1], data, 5) == 5);
    (void)pthread_mutex_trylock(&held);
    REQUIRE(pthread_mutex_timedlock(&held, &past) == ETIMEDOUT);
    return map_pages(NULL, 4, 0);
}

#define PHASE(name)               \
    FRAME static char *name(void) \
    {                             \
        return do_everything();   \
    }

PHASE(at_first)
PHASE(while_stopped)
PHASE(after_resume)
PHASE(in_child)
PHASE(in_heap_profile)
PHASE(after_restart)

static void dump(const char *name)
{
    static const char *const views[] = {"sock-bytes", "lock,count", "mmap"};
    for (int i = 0; i < 3; i++) {
        char options[128];
        snprintf(options, sizeof options, "file=%s.%.4s.%%p.collapsed,view=%s", name, views[i],
                 views[i]);
        REQUIRE(profiler_dump(options) == 0);
    }
}

int main(void)
{
    const char *command = "natsock=0,nativelock=0,mmap";
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0 && profiler_start(command) == 0);
    char *first = at_first();
    int reused = open("/dev/null", O_WRONLY);
    REQUIRE(write(reused, "", 1) == 1 && profiler_stop() == 0);

    while_stopped();
    REQUIRE(munmap(first + PAGE, PAGE) == 0);
    map_pages(first + 3 * PAGE, 1, MAP_FIXED);
    ends[0] = dup2(ends[0], reused);
    dump("stopped");

    REQUIRE(profiler_execute("resume", NULL, NULL) == 0);
    after_resume();
    pid_t child = fork();
    if (child == 0) {
        in_child();
        REQUIRE(munmap(first, PAGE) == 0);
        dump("child");
        _exit(0);
    }
    int status;
    REQUIRE(waitpid(child, &status, 0) == child && status == 0);
    dump("resumed");

    REQUIRE(profiler_stop() == 0 && profiler_start("nativemem=0,nofree") == 0);
    in_heap_profile();
    REQUIRE(profiler_dump("file=heap.collapsed,metrics=heap.metrics") == 0);
    REQUIRE(profiler_stop() == 0 && profiler_start(command) == 0);
    after_restart();
    dump("restarted");
    printf("%zu\n", PAGE);
    return 0;
}
