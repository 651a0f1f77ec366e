/* Prints what each kind of lock answers in its corner cases. */
#include <threads.h>

#include "calls.h"

#define SHOW(call) printf("%s %s: %d\n", __func__, #call, call)

static pthread_mutex_t mutex;
static pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;
static const struct timespec past = {1, 0};
static const struct timespec malformed = {1, -1};

static int make_mutex(int type, int robustness, int protocol)
{
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    int result = pthread_mutexattr_settype(&attributes, type) |
                 pthread_mutexattr_setrobust(&attributes, robustness) |
                 pthread_mutexattr_setprotocol(&attributes, protocol);
    return result ? result : pthread_mutex_init(&mutex, &attributes);
}

static void relock(int type, int robustness, int protocol)
{
    if (make_mutex(type, robustness, protocol) != 0)
        return;
    SHOW(pthread_mutex_lock(&mutex));
    SHOW(pthread_mutex_lock(&mutex));
    SHOW(pthread_mutex_timedlock(&mutex, &past));
    for (int i = 0; i < 4; i++)
        SHOW(pthread_mutex_unlock(&mutex));
}

static void *lock_and_die(void *unused)
{
    SHOW(pthread_mutex_lock(&mutex));
    return unused;
}

static void lose_owner(void)
{
    REQUIRE(make_mutex(PTHREAD_MUTEX_NORMAL, PTHREAD_MUTEX_ROBUST, PTHREAD_PRIO_NONE) == 0);
    pthread_join(start_thread(lock_and_die, NULL), NULL);
    SHOW(pthread_mutex_lock(&mutex));
    SHOW(pthread_mutex_consistent(&mutex));
    SHOW(pthread_mutex_unlock(&mutex));
    pthread_join(start_thread(lock_and_die, NULL), NULL);
    SHOW(pthread_mutex_lock(&mutex));
    SHOW(pthread_mutex_unlock(&mutex));
    for (int i = 0; i < 2; i++) {
        SHOW(pthread_mutex_lock(&mutex));
        pthread_join(start_thread(lock_and_die, NULL), NULL);
    }
}

static void deadlines(void)
{
    REQUIRE(make_mutex(PTHREAD_MUTEX_NORMAL, PTHREAD_MUTEX_STALLED, PTHREAD_PRIO_NONE) == 0);
    SHOW(pthread_mutex_timedlock(&mutex, &malformed));
    SHOW(pthread_mutex_timedlock(&mutex, &malformed));
    SHOW(pthread_mutex_timedlock(&mutex, &past));
    SHOW(pthread_mutex_unlock(&mutex));
    int result = pthread_rwlock_timedrdlock(&rwlock, &malformed);
    SHOW(result == 0 ? pthread_rwlock_unlock(&rwlock) : result);
    result = pthread_rwlock_timedwrlock(&rwlock, &malformed);
    SHOW(result == 0 ? pthread_rwlock_unlock(&rwlock) : result);
    SHOW(pthread_rwlock_timedwrlock(&rwlock, &past));
    SHOW(pthread_rwlock_timedrdlock(&rwlock, &past));
#ifdef __GLIBC__
    SHOW(pthread_rwlock_rdlock(&rwlock));
    SHOW(pthread_rwlock_wrlock(&rwlock));
    SHOW(pthread_mutex_clocklock(&mutex, CLOCK_THREAD_CPUTIME_ID, &past));
#endif
    SHOW(pthread_rwlock_unlock(&rwlock));
}

static void c11_mutex(int type)
{
    mtx_t lock;
    SHOW(mtx_init(&lock, type));
    SHOW(mtx_timedlock(&lock, &malformed));
    SHOW(mtx_timedlock(&lock, &malformed));
    SHOW(mtx_timedlock(&lock, &past));
    SHOW(mtx_unlock(&lock));
}

#ifdef __GLIBC__
static void *take_turn(void *role)
{
    REQUIRE((*(char *)role == 'w' ? pthread_rwlock_wrlock : pthread_rwlock_rdlock)(&rwlock) == 0);
    printf("turn of the %s\n", (char *)role);
    pthread_rwlock_unlock(&rwlock);
    return NULL;
}

static void prefer_writer(void)
{
    rwlock = (pthread_rwlock_t)PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
    pthread_rwlock_rdlock(&rwlock);
    pthread_t writer = start_thread(take_turn, "writer");
    while (pthread_rwlock_tryrdlock(&rwlock) == 0) {
        pthread_rwlock_unlock(&rwlock);
        usleep(1000);
    }
    pthread_t reader = start_thread(take_turn, "reader");
    usleep(30000);
    pthread_rwlock_unlock(&rwlock);
    pthread_join(writer, NULL);
    pthread_join(reader, NULL);
}
#endif

static long count;

static void *count_under_lock(void *unused)
{
    for (int i = 0; i < 50000; i++) {
        pthread_mutex_lock(&mutex);
        count++;
        pthread_mutex_unlock(&mutex);
    }
    return unused;
}

int main(int argc, char **argv)
{
    (void)argv;
    const int protocols[] = {PTHREAD_PRIO_NONE, PTHREAD_PRIO_INHERIT, PTHREAD_PRIO_PROTECT};
    for (int i = 0; i < 6; i++) {
        int robustness = i % 2 ? PTHREAD_MUTEX_ROBUST : PTHREAD_MUTEX_STALLED;
        relock(PTHREAD_MUTEX_RECURSIVE, robustness, protocols[i / 2]);
        relock(PTHREAD_MUTEX_ERRORCHECK, robustness, protocols[i / 2]);
    }
    if (argc > 1)
        lose_owner();
    deadlines();
    c11_mutex(mtx_timed);
    c11_mutex(mtx_timed | mtx_recursive);
#ifdef __GLIBC__
    prefer_writer();
#endif
    pthread_t other = start_thread(count_under_lock, NULL);
    count_under_lock(NULL);
    pthread_join(other, NULL);
    printf("count %ld\n", count);
    return 0;
}
