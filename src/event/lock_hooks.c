/* The hook of every function that may wait for a mutex or an rwlock.
 *
 * A try tells exactly whether a lock is taken. Where a try is not the same as a lock, the hook
 * looks at the lock instead, and misses the rare wait that begins between the look and the call.
 * The timed forms always look, as they may reject their deadline even if the lock is free. */
#include <errno.h>

#include "base/sys.h"
#include "event/lock.h"
#include "event/lock_state.h"
#include "unwind/marks.h"

/* Clocks and deadlines only pass through. */
typedef uintptr_t word;

/* A call that is refused has not waited. */
ALWAYS_INLINE bool rwlock_has_waited(const pthread_rwlock_t *lock, int result)
{
    (void)lock;
    return result != EDEADLK && result != EINVAL && result != EAGAIN;
}

ALWAYS_INLINE bool mutex_has_waited(const pthread_mutex_t *mutex, int result)
{
    return result == 0 ? !mutex_was_reentered(mutex) : rwlock_has_waited(NULL, result);
}

ALWAYS_INLINE bool rwlock_is_triable(const pthread_rwlock_t *lock)
{
    (void)lock;
    return RWLOCKS_ARE_TRIABLE;
}

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and lists */

/* The empty asm forbids a tail call: walks find the hook by its frame. */
#define WAIT_FUNCTION(id, kind, activity, parameters, arguments)                       \
    static MARKED_CALL int wait_in_##id(HOOK_UNWRAP parameters, int(*real) parameters) \
    {                                                                                  \
        uint64_t start_ns = sys_monotonic_ns();                                        \
        int result = real arguments;                                                   \
        if (kind##_has_waited(lock, result))                                           \
            lock_note_wait(lock, activity, start_ns);                                  \
        __asm__ volatile("");                                                          \
        return result;                                                                 \
    }

#define LOOKING_HOOK(id, kind, activity, looks_taken, parameters, arguments)                   \
    WAIT_FUNCTION(id, kind, activity, parameters, arguments)                                   \
    DEFINE_HOOK(id, MARKED_CALL, int, parameters,                                              \
                return UNLIKELY(looks_taken(lock)) ? wait_in_##id(HOOK_UNWRAP arguments, real) \
                                                   : real arguments)

/* A try that fails with anything but EBUSY has failed as the lock would, or has taken the lock
 * from a dead owner. */
#define TRYING_HOOK(id, kind, activity, looks_taken, try)                                     \
    WAIT_FUNCTION(id, kind, activity, (pthread_##kind##_t * lock), (lock))                    \
    ALWAYS_INLINE int enter_##id(pthread_##kind##_t *lock, int (*real)(pthread_##kind##_t *)) \
    {                                                                                         \
        if (UNLIKELY(!lock_may_try_before((uintptr_t)real) || !kind##_is_triable(lock)))      \
            return looks_taken(lock) ? wait_in_##id(lock, real) : real(lock);                 \
        int result = try(lock);                                                               \
        return LIKELY(result != EBUSY) ? result : wait_in_##id(lock, real);                   \
    }                                                                                         \
    DEFINE_HOOK(id, MARKED_CALL, int, (pthread_##kind##_t * lock), return enter_##id(lock, real))

#define TIMED_HOOK(id, kind, activity, looks_taken)                                           \
    LOOKING_HOOK(id, kind, activity, looks_taken, (pthread_##kind##_t * lock, word deadline), \
                 (lock, deadline))

#define CLOCK_HOOK(id, kind, activity, looks_taken) \
    LOOKING_HOOK(id, kind, activity, looks_taken,   \
                 (pthread_##kind##_t * lock, word clock, word deadline), (lock, clock, deadline))

/* NOLINTEND(bugprone-macro-parentheses) */

TRYING_HOOK(pthread_mutex_lock, mutex, ACTIVITY_MUTEX, mutex_looks_held, pthread_mutex_trylock)
TIMED_HOOK(pthread_mutex_timedlock, mutex, ACTIVITY_MUTEX, mutex_looks_held)
CLOCK_HOOK(pthread_mutex_clocklock, mutex, ACTIVITY_MUTEX, mutex_looks_held)

TRYING_HOOK(pthread_rwlock_rdlock, rwlock, ACTIVITY_READ_LOCK, rwlock_looks_written,
            pthread_rwlock_tryrdlock)
TIMED_HOOK(pthread_rwlock_timedrdlock, rwlock, ACTIVITY_READ_LOCK, rwlock_looks_written)
CLOCK_HOOK(pthread_rwlock_clockrdlock, rwlock, ACTIVITY_READ_LOCK, rwlock_looks_written)

TRYING_HOOK(pthread_rwlock_wrlock, rwlock, ACTIVITY_WRITE_LOCK, rwlock_looks_held,
            pthread_rwlock_trywrlock)
TIMED_HOOK(pthread_rwlock_timedwrlock, rwlock, ACTIVITY_WRITE_LOCK, rwlock_looks_held)
CLOCK_HOOK(pthread_rwlock_clockwrlock, rwlock, ACTIVITY_WRITE_LOCK, rwlock_looks_held)

/* In both libcs C11's mutex is a pthread mutex, but its functions have results of their own. */
LOOKING_HOOK(mtx_lock, mutex, ACTIVITY_MUTEX, mutex_looks_held, (pthread_mutex_t * lock), (lock))
TIMED_HOOK(mtx_timedlock, mutex, ACTIVITY_MUTEX, mutex_looks_held)

static const struct hook hooks[] = {
    HOOK(pthread_mutex_lock, HOOK_MARKED),
    HOOK(pthread_mutex_timedlock, HOOK_MARKED),
    HOOK(pthread_mutex_clocklock, HOOK_MARKED),
    HOOK(pthread_rwlock_rdlock, HOOK_MARKED),
    HOOK(pthread_rwlock_timedrdlock, HOOK_MARKED),
    HOOK(pthread_rwlock_clockrdlock, HOOK_MARKED),
    HOOK(pthread_rwlock_wrlock, HOOK_MARKED),
    HOOK(pthread_rwlock_timedwrlock, HOOK_MARKED),
    HOOK(pthread_rwlock_clockwrlock, HOOK_MARKED),
    HOOK(mtx_lock, HOOK_MARKED),
    HOOK(mtx_timedlock, HOOK_MARKED),
};

struct hook_family lock_hooks = {.hooks = hooks, .count = COUNT_OF(hooks)};
