/* usage: late_handler start|stop|refused|unreadable
 * Sets a handler for SIGURG at the worst moment, as another thread might: after the agent has
 * looked at the action, and before it sets its own. The handler must stay. Or refuses to set any
 * action, or even to read one, as a seccomp filter might. */
#include <dlfcn.h>
#include <errno.h>
#include <hookprof.h>

#include "scenario.h"

static int (*real_sigaction)(int, const struct sigaction *, struct sigaction *);
static bool is_lying_in_wait;
static bool refuses;
static bool refuses_to_read;

static void own_handler(int signal)
{
    (void)signal;
    abort();
}

/* The agent's calls come here. */
int sigaction(int signal, const struct sigaction *action, struct sigaction *old)
{
    if (action ? refuses : refuses_to_read) {
        errno = EPERM;
        return -1;
    }
    if (is_lying_in_wait && signal == SIGURG && action) {
        is_lying_in_wait = false;
        REQUIRE(real_sigaction(signal, &(struct sigaction){.sa_handler = own_handler}, NULL) == 0);
    }
    return real_sigaction(signal, action, old);
}

int main(int argc, char **argv)
{
    REQUIRE(argc == 2);
    *(void **)&real_sigaction = dlsym(RTLD_NEXT, "sigaction");
    rehearse();
    refuses = strcmp(argv[1], "refused") == 0;
    is_lying_in_wait = strcmp(argv[1], "start") == 0;
    refuses_to_read = strcmp(argv[1], "unreadable") == 0;
    int result = profiler_start("cpu=1ms,file=out.collapsed");
    if (result != 0)
        return printf("%d %s\n", -result, profiler_last_error()) < 0;
    burn(100);
    is_lying_in_wait = strcmp(argv[1], "stop") == 0;
    REQUIRE(profiler_stop() == 0);
    REQUIRE(profiler_dump("file=out.txt") == 0);
    struct sigaction action;
    REQUIRE(real_sigaction(SIGURG, NULL, &action) == 0);
    REQUIRE(action.sa_handler == (refuses ? SIG_DFL : own_handler));
    return 0;
}
