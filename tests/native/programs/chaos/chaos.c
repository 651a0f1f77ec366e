/* chaos SECONDS PLUGIN...
 *
 * Threads, plugins, exceptions, fibers, forks and reports all at once, with every event on. For two
 * thirds of the time profiles start, stop and resume; one profile lasts for the rest. In the midst
 * of it the main thread does work of a known size and checks the totals. A watchdog aborts when a
 * thread makes no progress. What the process holds is printed as time goes by. */
#include <dirent.h>
#include <fcntl.h>
#include <time.h>

#include "mischief.h"

#define TIMERS "cpu=1ms,wall=10ms"
#define EXACT "nativemem=0,mmap,natsock=0,nativelock=0,timed,memlimit=64m," TIMERS
#define SAMPLED "nativemem,mmap,natsock,nativelock,timed,memlimit=64m," TIMERS

static struct worker {
    const char *name;
    void (*act)(void);
    pthread_t thread;
    _Atomic uint64_t acts;
} workers[] = {
#define WORKER(function)                     \
    {                                        \
        .name = #function, .act = (function) \
    }
    WORKER(trade_blocks),     WORKER(trade_blocks),     WORKER(start_and_cancel_threads),
    WORKER(load_and_unload),  WORKER(load_and_unload),  WORKER(fork_and_wait),
    WORKER(talk_and_contend), WORKER(talk_and_contend), WORKER(reshape_mappings),
    WORKER(ask_for_reports),
#ifdef __GLIBC__
    WORKER(run_fiber),
#endif
};

static atomic_bool is_over;
static _Atomic uint64_t rounds, exact_rounds;
static double start_time, duration;

static double seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9 - start_time;
}

static _Thread_local const char *own_name = "main or a short thread";

/* The unwinder of exceptions and cancellation, for one, aborts without a word. */
static void say_who_died(int signal)
{
    dprintf(STDERR_FILENO, "signal %d in %s\n", signal, own_name);
    raise(signal);
}

/* The pauses leave time for the other threads, so that more of them interleave. */
static void *work(void *argument)
{
    struct worker *worker = argument;
    own_name = worker->name;
    do {
        worker->act();
        worker->acts++;
        usleep(below(4000));
    } while (!is_over);
    return NULL;
}

static long count_lines(const char *path)
{
    char text[4096];
    long lines = 0;
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    for (ssize_t size; (size = read(fd, text, sizeof text)) > 0;)
        while (size > 0)
            lines += text[--size] == '\n';
    close(fd);
    return lines;
}

static long count_entries(const char *path)
{
    long entries = -2;
    DIR *directory = opendir(path);
    while (directory && readdir(directory))
        entries++;
    if (directory)
        closedir(directory);
    return entries;
}

static long resident_kib(void)
{
    char text[256] = "";
    int fd = open("/proc/self/statm", O_RDONLY | O_CLOEXEC);
    REQUIRE(read(fd, text, sizeof text - 1) > 0 && close(fd) == 0);
    return atol(strchr(text, ' ')) * (sysconf(_SC_PAGESIZE) / 1024);
}

/* Threads and plugins come and go, so the least of each figure over a while shows what stays. */
static void note_holdings(const char *phase)
{
    enum { LINES_OF_A_TIMER = 4, PERIODS = 18 };
    static int periods_printed;
    int period = (int)(seconds() / duration * PERIODS);
    bool must_print = period > periods_printed;
    periods_printed = period;
    pthread_mutex_lock(&reporting);
    long now[] = {resident_kib(), count_lines("/proc/self/maps"), count_entries("/proc/self/fd"),
                  count_entries("/proc/self/task"),
                  count_lines("/proc/self/timers") / LINES_OF_A_TIMER};
    pthread_mutex_unlock(&reporting);
    static long least[COUNT_OF(now)];
    static bool has_least;
    for (size_t i = 0; i < COUNT_OF(now); i++)
        least[i] = has_least && least[i] < now[i] ? least[i] : now[i];
    has_least = !must_print;
    if (must_print)
        dprintf(STDOUT_FILENO,
                "%s seconds=%.0f resident_kib=%ld mappings=%ld descriptors=%ld threads=%ld "
                "timers=%ld\n",
                phase, seconds(), least[0], least[1], least[2], least[3], least[4]);
}

static void require_progress(size_t index, const char *name, uint64_t count)
{
    static uint64_t last_count[COUNT_OF(workers) + 1];
    static double last_time[COUNT_OF(workers) + 1];
    if (count != last_count[index]) {
        last_count[index] = count;
        last_time[index] = seconds();
    } else if (seconds() - last_time[index] > PATIENCE_SECONDS) {
        dprintf(STDERR_FILENO, "%s hangs\n", name);
        abort();
    }
}

static void *watch(void *unused)
{
    for (;; sleep(1)) {
        for (size_t i = 0; i < COUNT_OF(workers); i++)
            require_progress(i, workers[i].name, workers[i].acts);
        require_progress(COUNT_OF(workers), "main", rounds);
    }
    return unused;
}

static void execute(const char *command, profiler_writer write, void *context)
{
    if (profiler_execute(command, write, context) != 0) {
        fprintf(stderr, "%s: %s\n", command, profiler_last_error());
        abort();
    }
}

enum { REPORT_SIZE = 8192 };

static void write_to(void *stream, const char *data, size_t size)
{
    fwrite(data, 1, size, stream);
}

/* Not by a stdio stream, whose lock a child of musl's fork would wait for at exit. */
static void append(void *text, const char *data, size_t size)
{
    REQUIRE(strlen(text) + size < REPORT_SIZE);
    strncat(text, data, size);
}

static void require_total(const char *view, uint64_t expected)
{
    char command[100], text[REPORT_SIZE] = "";
    snprintf(command, sizeof command, "dump,collapsed,nolines,include=known_work,view=%s", view);
    execute(command, append, text);
    uint64_t total = 0;
    for (char *rest = text, *line; *(line = strsep(&rest, "\n"));)
        total += strtoull(strrchr(line, ' '), NULL, 10);
    if (total != expected) {
        fprintf(stderr, "%s is %llu, not %llu\n", view, (unsigned long long)total,
                (unsigned long long)expected);
        execute("metrics", write_to, stderr);
        abort();
    }
}

enum { KNOWN_BLOCKS = 500, KNOWN_SIZE = 1009, KNOWN_MESSAGE = 77 };

static FRAME void known_work(void **kept)
{
    static int ends[2];
    char message[KNOWN_MESSAGE] = "";
    REQUIRE(ends[0] || socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    for (int i = 0; i < KNOWN_BLOCKS; i++) {
        free(*kept);
        *kept = malloc(KNOWN_SIZE);
    }
    REQUIRE(send(ends[0], message, sizeof message, 0) == sizeof message);
    REQUIRE(read(ends[1], message, sizeof message) == sizeof message);
}

static void work_and_check(uint64_t times_in_profile)
{
    static void *kept;
    known_work(&kept);
    usleep(below(100000));
    require_total("alloc", times_in_profile * KNOWN_BLOCKS * KNOWN_SIZE);
    require_total("live", KNOWN_SIZE);
    require_total("sock-bytes", times_in_profile * 2 * KNOWN_MESSAGE);
    exact_rounds++;
    rounds++;
}

static void restart_exact(void)
{
    execute(below(4) ? "start," EXACT : "start," EXACT ",file=chaos.collapsed,nolines", NULL, NULL);
    work_and_check(1);
    execute("stop", NULL, NULL);
    execute("resume", NULL, NULL);
    work_and_check(2);
    execute("stop", NULL, NULL);
}

static void restart_otherwise(void)
{
    static const char *const commands[] = {
        "start," SAMPLED,
        "start," SAMPLED ",cstack=fp,threads",
        "start," SAMPLED ",loop=30ms,file=chaos.collapsed,nolines",
        "start," EXACT ",timeout=20ms,depth=3",
        "start," EXACT ",memlimit=1m,threads",
    };
    execute(commands[below(COUNT_OF(commands))], NULL, NULL);
    usleep(below(2) ? below(100000) : 0);
    execute("stop", NULL, NULL);
    note_holdings("restarts");
    rounds++;
}

int main(int argc, char **argv)
{
    REQUIRE(argc > 2 && pthread_key_create(&farewell_key, allocate_while_dying) == 0);
    const struct sigaction last_words = {.sa_handler = say_who_died, .sa_flags = SA_RESETHAND};
    sigaction(SIGABRT, &last_words, NULL);
    sigaction(SIGSEGV, &last_words, NULL);
    start_time = seconds();
    duration = atof(argv[1]);
    plugins = argv + 2;
    plugin_count = argc - 2;
    restart_otherwise();
    pthread_t watchdog;
    REQUIRE(pthread_create(&watchdog, NULL, watch, NULL) == 0);
    for (size_t i = 0; i < COUNT_OF(workers); i++)
        REQUIRE(pthread_create(&workers[i].thread, NULL, work, &workers[i]) == 0);
    do {
        restart_exact();
        for (int i = 0; i < 4; i++)
            restart_otherwise();
    } while (seconds() < duration * 2 / 3);

    execute("start," EXACT, NULL, NULL);
    uint64_t times = 0;
    do {
        work_and_check(++times);
        note_holdings("steady");
    } while (seconds() < duration);

    is_over = true;
    for (size_t i = 0; i < COUNT_OF(workers); i++)
        REQUIRE(pthread_join(workers[i].thread, NULL) == 0);
    for (size_t i = 0; i < COUNT_OF(workers); i++)
        printf("%s %llu\n", workers[i].name, (unsigned long long)workers[i].acts);
    printf("rounds %llu\nexact_rounds %llu\n", (unsigned long long)rounds,
           (unsigned long long)exact_rounds);
    execute("metrics", write_to, stdout);
    return 0;
}
