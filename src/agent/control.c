#include "agent/control.h"

#include <errno.h>
#include <pthread.h>

#include "base/sys.h"
#include "event/sample.h"

enum { LOCK_RETRY_NS = 200 * NS_PER_US };

static _Atomic pid_t owner;

static int take_lock(uint64_t patience_ns, struct error *error)
{
    pid_t self = sys_gettid();
    uint64_t start_ns = sys_monotonic_ns();
    for (pid_t holder = 0; !atomic_compare_exchange_strong(&owner, &holder, self); holder = 0) {
        if (holder == self)
            return fail(error, -EDEADLK, "this thread is already inside a profiler call");
        if (sys_monotonic_ns() - start_ns >= patience_ns)
            return fail(error, -EBUSY, "another thread is inside a profiler call");
        sys_sleep_ns(LOCK_RETRY_NS);
    }
    return 0;
}

struct turn {
    control_job *job;
    void *context;
    struct reply *reply;
};

static int run_and_keep_reply(struct arena *arena, void *context, struct error *error)
{
    const struct turn *turn = context;
    struct buffer text = {.arena = arena};
    int result = turn->job(turn->context, &text, error);
    *turn->reply = (struct reply){*arena, {(const uint8_t *)text.data, text.size}};
    *arena = (struct arena){0};
    return result;
}

int control_run(control_job *job, void *context, uint64_t patience_ns, struct reply *reply,
                struct error *error)
{
    int saved_errno = errno;
    int cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    sampling_suspend();
    *reply = (struct reply){0};
    int result = take_lock(patience_ns, error);
    if (result == 0) {
        result = arena_run(run_and_keep_reply, &(struct turn){job, context, reply}, error);
        atomic_store(&owner, 0);
    }
    sampling_unsuspend();
    pthread_setcancelstate(cancel_state, NULL);
    errno = saved_errno;
    return result;
}

void control_after_fork_in_child(void)
{
    atomic_store(&owner, 0);
}
