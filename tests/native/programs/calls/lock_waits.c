/* Waits once in each lock function, and prints how long that took. */
#include <semaphore.h>
#include <threads.h>

#include "calls.h"

enum { HOLD_US = 30000 };

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;
static mtx_t c11_mutex;
static sem_t is_held;
static _Atomic pid_t waiter;

static bool waiter_sleeps(void)
{
    char text[256];
    snprintf(text, sizeof text, "/proc/self/task/%d/stat", waiter);
    FILE *file = fopen(text, "r");
    bool sleeps = file && fgets(text, sizeof text, file) && strstr(text, ") S ");
    if (file)
        fclose(file);
    return sleeps;
}

static void hold(void)
{
    sem_post(&is_held);
    while (!waiter_sleeps())
        usleep(1000);
    usleep(HOLD_US);
}

#define HOLDER(name, lock, unlock)  \
    static void *name(void *unused) \
    {                               \
        REQUIRE((lock) == 0);       \
        hold();                     \
        REQUIRE((unlock) == 0);     \
        return unused;              \
    }

HOLDER(hold_mutex, pthread_mutex_lock(&mutex), pthread_mutex_unlock(&mutex))
HOLDER(hold_to_read, pthread_rwlock_rdlock(&rwlock), pthread_rwlock_unlock(&rwlock))
HOLDER(hold_to_write, pthread_rwlock_wrlock(&rwlock), pthread_rwlock_unlock(&rwlock))
HOLDER(hold_c11, mtx_lock(&c11_mutex), mtx_unlock(&c11_mutex))

static const struct timespec far = {.tv_sec = INT32_MAX * 2L};

#define WAITER(name, holder, lock, unlock)             \
    FRAME static void name(void)                       \
    {                                                  \
        waiter = 0;                                    \
        pthread_t thread = start_thread(holder, NULL); \
        sem_wait(&is_held);                            \
        waiter = getpid();                             \
        uint64_t start = now_ns();                     \
        errno = EDOM;                                  \
        REQUIRE((lock) == 0 && errno == EDOM);         \
        EXPECT(now_ns() - start);                      \
        REQUIRE((unlock) == 0);                        \
        pthread_join(thread, NULL);                    \
    }
#define MUTEX_WAITER(name, lock) WAITER(name, hold_mutex, lock, pthread_mutex_unlock(&mutex))
#define RWLOCK_WAITER(name, holder, lock) WAITER(name, holder, lock, pthread_rwlock_unlock(&rwlock))

MUTEX_WAITER(for_mutex, pthread_mutex_lock(&mutex))
MUTEX_WAITER(for_mutex_timed, pthread_mutex_timedlock(&mutex, &far))
MUTEX_WAITER(for_robust, pthread_mutex_lock(&mutex))
RWLOCK_WAITER(to_read, hold_to_write, pthread_rwlock_rdlock(&rwlock))
RWLOCK_WAITER(to_read_timed, hold_to_write, pthread_rwlock_timedrdlock(&rwlock, &far))
RWLOCK_WAITER(to_write, hold_to_read, pthread_rwlock_wrlock(&rwlock))
RWLOCK_WAITER(to_write_timed, hold_to_read, pthread_rwlock_timedwrlock(&rwlock, &far))
WAITER(for_c11, hold_c11, mtx_lock(&c11_mutex), mtx_unlock(&c11_mutex))
WAITER(for_c11_timed, hold_c11, mtx_timedlock(&c11_mutex, &far), mtx_unlock(&c11_mutex))
#ifdef __GLIBC__
MUTEX_WAITER(for_mutex_by_clock, pthread_mutex_clocklock(&mutex, CLOCK_MONOTONIC, &far))
RWLOCK_WAITER(to_read_by_clock, hold_to_write,
              pthread_rwlock_clockrdlock(&rwlock, CLOCK_MONOTONIC, &far))
RWLOCK_WAITER(to_write_by_clock, hold_to_write,
              pthread_rwlock_clockwrlock(&rwlock, CLOCK_MONOTONIC, &far))
#endif

FRAME static void never_waiting(void)
{
    for (int i = 0; i < 1000; i++) {
        REQUIRE(pthread_mutex_lock(&mutex) == 0 && pthread_mutex_timedlock(&mutex, &far) == 0);
        REQUIRE(pthread_mutex_unlock(&mutex) == 0 && pthread_mutex_unlock(&mutex) == 0);
        REQUIRE(pthread_rwlock_rdlock(&rwlock) == 0);
        REQUIRE(pthread_rwlock_timedrdlock(&rwlock, &far) == 0);
        REQUIRE(pthread_rwlock_unlock(&rwlock) == 0 && pthread_rwlock_unlock(&rwlock) == 0);
        REQUIRE(pthread_rwlock_timedwrlock(&rwlock, &far) == 0);
        REQUIRE(pthread_rwlock_unlock(&rwlock) == 0);
    }
}

int main(void)
{
    REQUIRE(sem_init(&is_held, 0, 0) == 0 && mtx_init(&c11_mutex, mtx_plain) == thrd_success);
    for_mutex();
    for_mutex_timed();
    to_read();
    to_read_timed();
    to_write();
    to_write_timed();
    for_c11();
    for_c11_timed();
#ifdef __GLIBC__
    for_mutex_by_clock();
    to_read_by_clock();
    to_write_by_clock();
#endif
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    pthread_mutexattr_settype(&attributes, PTHREAD_MUTEX_RECURSIVE);
    REQUIRE(pthread_mutex_init(&mutex, &attributes) == 0);
    for_robust();
    never_waiting();
    return 0;
}
