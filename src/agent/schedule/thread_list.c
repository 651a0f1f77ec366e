#include "agent/schedule/thread_list.h"

#include <stdatomic.h>

#include "base/sys.h"
#include "base/tasks.h"

#ifdef __GLIBC__
static const bool is_musl = false;
#else
static const bool is_musl = true;
#endif

enum { FINDING_PATIENCE_NS = NS_PER_SECOND, FINDING_STEP_NS = 50 * NS_PER_US };

/* Holds the id of the thread that has the list. A child inherits what its parent found. */
static _Atomic pid_t *_Atomic list_lock;

/* False too on a kernel without CONFIG_CHECKPOINT_RESTORE. */
static bool read_own_address(_Atomic pid_t **address)
{
    enum { GET_TID_ADDRESS = 40 };
    return is_musl && SYS_CALL(SYS_prctl, GET_TID_ADDRESS, address) == 0;
}

void thread_list_find_lock(void)
{
    _Atomic pid_t *address = NULL;
    if (read_own_address(&address))
        list_lock = address;
}

void thread_list_arm_caller(void)
{
    _Atomic pid_t *address = NULL;
    if (!read_own_address(&address) || address)
        return;
    uint64_t deadline_ns = sys_monotonic_ns() + FINDING_PATIENCE_NS;
    while (!list_lock && sys_monotonic_ns() < deadline_ns)
        sys_sleep_ns(FINDING_STEP_NS);
    SYS_CALL(SYS_set_tid_address, list_lock);
}

void thread_list_unlock_after_main(void)
{
    enum { WAKE_SHARED = 1 };
    _Atomic pid_t *lock = list_lock;
    if (!lock || !tasks_main_has_ended())
        return;
    pid_t main_thread = sys_getpid();
    if (atomic_compare_exchange_strong(lock, &main_thread, 0))
        SYS_CALL(SYS_futex, lock, WAKE_SHARED, INT32_MAX);
}
