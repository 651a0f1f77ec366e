/* Starts and stops by the API. The command is in COMMAND. */
#include <errno.h>
#include <hookprof.h>
#include <stdatomic.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "scenario.h"

static atomic_bool is_done;

FRAME void *busy(void *unused)
{
    while (!is_done)
        burn(1);
    return unused;
}

FRAME void cycles(void)
{
    pthread_t thread = spawn(busy, NULL);
    int threads = count_entries("/proc/self/task");
    int descriptors = count_entries("/proc/self/fd");
    for (int i = number_from("COUNT"); i > 0; i--) {
        REQUIRE(profiler_start(getenv("COMMAND")) == 0);
        if (i % 8 == 0)
            burn(1);
        REQUIRE(profiler_stop() == 0);
    }
    for (int tries = 0; count_entries("/proc/self/task") != threads; tries++, nap(10))
        REQUIRE(tries < 1000);
    is_done = true;
    join(thread);
    REQUIRE(count_entries("/proc/self/fd") == descriptors);
    struct sigaction action;
    REQUIRE(sigaction(SIGURG, NULL, &action) == 0 && action.sa_handler == SIG_DFL);
}

FRAME void cycles_amid_ticks(void)
{
    enum { NOBODY = 65534 };
    /* A change of user makes a process undumpable, which hides most of /proc/self. */
    if (getenv("CHANGES_USER"))
        REQUIRE((geteuid() != 0 || setuid(NOBODY) == 0) && prctl(PR_SET_DUMPABLE, 0) == 0);
    pthread_t threads[] = {spawn(busy, NULL), spawn(busy, NULL), spawn(busy, NULL)};
    for (int i = number_from("COUNT"); i > 0; i--) {
        REQUIRE(profiler_start(getenv("COMMAND")) == 0);
        nap(i % 4);
        if (getenv("RESETS_SIGNAL"))
            signal(SIGURG, SIG_DFL);
        REQUIRE(profiler_stop() == 0);
    }
    is_done = true;
    for (size_t i = 0; i < sizeof threads / sizeof *threads; i++)
        join(threads[i]);
}

FRAME void *brief(void *unused)
{
    burn(0);
    return unused;
}

FRAME void *makes_threads(void *unused)
{
    while (!is_done)
        join(spawn(brief, NULL));
    return unused;
}

FRAME void *forks(void *unused)
{
    while (!is_done) {
        pid_t child = fork();
        if (child == 0) {
            burn(1);
            _exit(0);
        }
        reap(child);
    }
    return unused;
}

FRAME void *resets_signals(void *unused)
{
    while (!is_done) {
        signal(SIGURG, SIG_DFL);
        signal(SIGRTMAX - 8, SIG_DFL);
        burn(1);
        nap(1);
    }
    return unused;
}

FRAME void cycles_in_turmoil(void)
{
    pthread_t threads[] = {spawn(makes_threads, NULL), spawn(forks, NULL),
                           spawn(resets_signals, NULL)};
    for (int i = number_from("COUNT"); i > 0; i--) {
        REQUIRE(profiler_start(getenv("COMMAND")) == 0);
        nap(i % 8);
        REQUIRE(profiler_stop() == 0);
    }
    is_done = true;
    for (size_t i = 0; i < sizeof threads / sizeof *threads; i++)
        join(threads[i]);
}

static void ignore(int signal)
{
    (void)signal;
}

FRAME void measured(void)
{
    burn(100);
}

FRAME void not_measured(void)
{
    burn(100);
}

static void try_start(void)
{
    int result = profiler_start(getenv("COMMAND"));
    printf("%d %s\n", -result, profiler_last_error());
    if (result == 0)
        measured();
}

FRAME void with_sigurg_and_sigprof_taken(void)
{
    rehearse();
    signal(SIGURG, ignore);
    signal(SIGPROF, ignore);
    try_start();
}

FRAME void with_all_taken(void)
{
    for (int number = SIGRTMIN; number <= SIGRTMAX; number++)
        signal(number, ignore);
    with_sigurg_and_sigprof_taken();
}

/* The first profile's signal keeps the agent's handler, which the program must not learn of. */
FRAME void asks_for_old_handler(void)
{
    REQUIRE(profiler_start("cpu,signal=prof") == 0 && profiler_stop() == 0);
    REQUIRE(profiler_start(getenv("COMMAND")) == 0);
    REQUIRE(signal(SIGPROF, ignore) == SIG_DFL);
}

FRAME void with_no_timers(void)
{
    REQUIRE(setrlimit(RLIMIT_SIGPENDING, &(struct rlimit){0, 0}) == 0);
    try_start();
}

static pthread_barrier_t gathering;

FRAME void *member(void *unused)
{
    pthread_barrier_wait(&gathering);
    burn(10);
    pthread_barrier_wait(&gathering);
    return unused;
}

static int signals_pending_for_user(void)
{
    int count = 0;
    char line[200];
    FILE *status = fopen("/proc/self/status", "r");
    while (status && fgets(line, sizeof line, status))
        sscanf(line, "SigQ: %d", &count);
    REQUIRE(status && fclose(status) == 0);
    return count;
}

/* Prints the limit, which is also the number of threads. */
FRAME void with_few_timers(void)
{
    /* The limit is on all of a user's processes together, so root keeps clear of other tests. */
    enum { UNUSED_IDS = 40000, MOST_THREADS = 1000 };
    REQUIRE(geteuid() != 0 || setreuid(UNUSED_IDS + getpid() % 10000, -1) == 0);
    int limit = 2 * signals_pending_for_user() + 20;
    REQUIRE(limit <= MOST_THREADS);
    REQUIRE(setrlimit(RLIMIT_SIGPENDING, &(struct rlimit){limit, limit}) == 0);
    REQUIRE(profiler_start(getenv("COMMAND")) == 0);
    pthread_t threads[MOST_THREADS];
    pthread_barrier_init(&gathering, NULL, limit + 1);
    for (int i = 0; i < limit; i++)
        threads[i] = spawn(member, NULL);
    pthread_barrier_wait(&gathering);
    timer_t own;
    REQUIRE(timer_create(CLOCK_MONOTONIC, NULL, &own) == 0);
    pthread_barrier_wait(&gathering);
    for (int i = 0; i < limit; i++)
        join(threads[i]);
    REQUIRE(setreuid(geteuid(), -1) == 0);
    printf("%d\n", limit);
}

FRAME void resumes(void)
{
    rehearse();
    REQUIRE(profiler_start(getenv("COMMAND")) == 0);
    measured();
    REQUIRE(profiler_stop() == 0);
    not_measured();
    REQUIRE(profiler_execute("resume", NULL, NULL) == 0);
    measured();
    REQUIRE(profiler_stop() == 0);
}

/* The first profile's timeout must not stop the second. */
FRAME void restarts_before_timeout(void)
{
    REQUIRE(profiler_start("cpu,timeout=100ms") == 0 && profiler_stop() == 0);
    REQUIRE(profiler_start(getenv("COMMAND")) == 0);
    nap(200);
    measured();
}

static void *start_profile(void *unused)
{
    REQUIRE(profiler_start(getenv("COMMAND")) == 0);
    return unused;
}

static void end_child_by_pthread_exit(bool starts_in_thread)
{
    pid_t child = fork();
    if (child != 0) {
        reap(child);
        return;
    }
    if (starts_in_thread)
        join(spawn(start_profile, NULL));
    else
        start_profile(NULL);
    printf("flushed at exit\n");
    pthread_exit(NULL);
}

FRAME void starts_in_child(void)
{
    end_child_by_pthread_exit(false);
}

FRAME void starts_in_childs_thread(void)
{
    end_child_by_pthread_exit(true);
}

PLAY_ONE_OF(SCENARIO(cycles), SCENARIO(cycles_amid_ticks), SCENARIO(cycles_in_turmoil),
            SCENARIO(with_sigurg_and_sigprof_taken), SCENARIO(with_all_taken),
            SCENARIO(asks_for_old_handler), SCENARIO(with_no_timers), SCENARIO(with_few_timers),
            SCENARIO(resumes), SCENARIO(restarts_before_timeout), SCENARIO(starts_in_child),
            SCENARIO(starts_in_childs_thread))
