/* special_sleeper TRAIT: a sleeper with something unusual about it. */
#include <dlfcn.h>
#include <grp.h>
#include <pthread.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "target.h"

/* Makes one system call fail with EPERM. musl has no headers for this. */
static void deny(uint32_t number)
{
    enum { LOAD_WORD = 0x20, JUMP_IF_EQUAL = 0x15, RETURN = 6, FILTER_MODE = 2 };
    struct instruction {
        uint16_t code;
        uint8_t if_true, if_false;
        uint32_t value;
    } filter[] = {{LOAD_WORD, 0, 0, 0},
                  {JUMP_IF_EQUAL, 0, 1, number},
                  {RETURN, 0, 0, 0x50000 | EPERM},
                  {RETURN, 0, 0, 0x7fff0000}};
    struct {
        unsigned short length;
        struct instruction *filter;
    } program = {sizeof filter / sizeof *filter, filter};
    REQUIRE(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    REQUIRE(prctl(PR_SET_SECCOMP, FILTER_MODE, &program) == 0);
}

static void *sleep_and_exit(void *main_thread)
{
    pthread_join(*(pthread_t *)main_thread, NULL);
    begin();
    exit(sleep_until_the_end());
}

static void leave_main_thread(void)
{
    static pthread_t main_thread, other;
    main_thread = pthread_self();
    REQUIRE(pthread_create(&other, NULL, sleep_and_exit, &main_thread) == 0);
    pthread_exit(NULL);
}

static int keep_dlerror_pending(void)
{
    REQUIRE(!dlopen("libhost-is-missing.so", RTLD_NOW));
    begin();
    sleep_until_the_end();
    const char *message = dlerror();
    REQUIRE(message && strstr(message, "libhost-is-missing.so"));
    return 0;
}

static volatile sig_atomic_t signals_seen;

static void count_signal(int signal)
{
    (void)signal;
    signals_seen++;
}

/* Leaves no signal that is sure to have no effect, and reports how many real-time ones came. */
static int count_signals(void)
{
    static const int signals[] = {SIGWINCH, SIGPIPE, SIGHUP, SIGCHLD};
    for (size_t i = 0; i < sizeof signals / sizeof *signals; i++)
        handle(signals[i], count_signal);
    handle(SIGRTMAX - 1, count_signal);
    for (begin(); !is_ending; allocate_one())
        usleep(5000);
    printf("%d signals\n", signals_seen);
    return finish();
}

int main(int argc, char **argv)
{
    enum { NOBODY = 65534 };
    REQUIRE(argc == 2);
    const char *trait = argv[1];
    if (strcmp(trait, "dlerror") == 0)
        return keep_dlerror_pending();
    if (strcmp(trait, "counts-signals") == 0)
        return count_signals();
    if (strcmp(trait, "no-main-thread") == 0)
        leave_main_thread();
    else if (strcmp(trait, "denies-tgkill") == 0)
        deny(SYS_tgkill);
    else if (strcmp(trait, "denies-memfd") == 0)
        deny(SYS_memfd_create);
    else if (strcmp(trait, "traced") == 0)
        REQUIRE(ptrace(PTRACE_TRACEME, 0, 0, 0) == 0);
    else if (strcmp(trait, "jailed") == 0)
        REQUIRE(chroot(".") == 0);
    else if (strcmp(trait, "traceable") == 0)
        prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY); /* fails, and is not needed, without Yama */
    else if (strcmp(trait, "no-descriptors") == 0)
        REQUIRE(setrlimit(RLIMIT_NOFILE, &(struct rlimit){3, 3}) == 0);
    else if (strcmp(trait, "nobody") == 0)
        REQUIRE(setgroups(0, NULL) == 0 && setgid(NOBODY) == 0 && setuid(NOBODY) == 0);
    else
        REQUIRE(strcmp(trait, "plain") == 0);
    begin();
    return sleep_until_the_end();
}
