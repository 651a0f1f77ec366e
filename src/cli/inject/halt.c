#include "cli/inject/halt.h"

#include <errno.h>

#include "base/sys.h"
#include "cli/inject/tracee.h"
#include "cli/inject/waits.h"

/* Until this is done, the death of the command would show as one EINTR, like SIGSTOP and SIGCONT
 * do. So it comes first, and the timeout is put right afterwards. */
static int undo_failure(struct halt *halt, const struct cpu_context *sleep, bool *has_failed)
{
    int result = cpu_capture(halt->tid, sleep, &halt->context);
    *has_failed = result == 0 && wait_undo_failure(&halt->context.call);
    return *has_failed ? cpu_rewind_call(halt->tid, &halt->context) : result;
}

static int take_stock(const struct survey *survey, const struct sighting *sighting,
                      uint64_t asleep_since_ns, struct halt *halt)
{
    bool has_failed;
    int result = undo_failure(halt, NULL, &has_failed);
    if (result == 0)
        result = thread_read_status(halt->tid, &halt->status);
    /* The stop counts as one sleep. */
    bool was_asleep = sighting->is_asleep && halt->status.sleeps == sighting->status.sleeps + 1;
    if (result == 0 && was_asleep && !has_failed)
        result = undo_failure(halt, &sighting->context, &has_failed);
    if (result < 0 || !has_failed)
        return result;

    const struct remote_module *module = survey_module_at(survey, halt->context.pc);
    halt->may_shorten_timeout = module && module->role == ROLE_LIBC;
    if (!halt->may_shorten_timeout || !was_asleep || !asleep_since_ns)
        return 0;
    wait_shorten_timeout(&halt->context.call, halt->since_ns - asleep_since_ns);
    return cpu_rewind_call(halt->tid, &halt->context);
}

/* A signal that the thread ignores wakes it only because it is traced. */
static void pass_on(const struct sighting *sighting, const struct stop *stop, struct halt *halt)
{
    bool has_failed;
    if (stop->signal && !(sighting->status.caught_signals & signal_bit(stop->signal)))
        undo_failure(halt, NULL, &has_failed);
    tracee_request(PTRACE_DETACH, halt->tid, 0, (uint64_t)stop->signal);
}

/* Returns when a sleep with a timeout began, or 0. Finding out takes a while, so the sighting is
 * brought up to date afterwards. */
static uint64_t time_sleep(struct sighting *sighting)
{
    if (!sighting->is_asleep || !wait_has_plain_timeout(&sighting->context.call))
        return 0;
    uint64_t sleeps = sighting->status.sleeps;
    uint64_t since_ns = sighting_fell_asleep_ns(sighting->tid);
    sighting_take(sighting->tid, sighting);
    return sighting->status.sleeps == sleeps ? since_ns : 0;
}

int halt_thread(const struct survey *survey, const struct sighting *sighting, uint64_t deadline_ns,
                struct halt *halt)
{
    pid_t tid = sighting->tid;
    struct sighting latest = *sighting;
    uint64_t asleep_since_ns = time_sleep(&latest);
    *halt = (struct halt){.tid = tid, .since_ns = sys_monotonic_ns()};
    int result = tracee_seize(tid);
    if (result < 0)
        return result;
    tracee_request(PTRACE_INTERRUPT, tid, 0, 0);
    struct stop stop;
    result = tracee_wait(tid, deadline_ns, &stop);
    if (result < 0)
        return result;
    if (stop.kind != STOP_INTERRUPT) {
        pass_on(&latest, &stop, halt);
        return -EAGAIN;
    }
    if (take_stock(survey, &latest, asleep_since_ns, halt) < 0) {
        halt_release(halt);
        return -EAGAIN;
    }
    return 0;
}

void halt_release(const struct halt *halt)
{
    tracee_request(PTRACE_DETACH, halt->tid, 0, 0);
}
