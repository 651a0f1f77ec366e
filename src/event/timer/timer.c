#include "event/timer/timer.h"

#include <errno.h>
#include <pthread.h>

#include "base/sys.h"
#include "base/tasks.h"
#include "cpu_thread.h"
#include "event/source.h"
#include "event/timer/cpu.h"
#include "event/timer/timer_record.h"
#include "event/timer/timer_signal.h"
#include "event/timer/timer_tick.h"
#include "hook/patcher.h"

enum {
    /* For wall alone: the timers fetch the stacks of running threads, and should do so soon. */
    LONGEST_WALL_PERIOD_NS = 4 * NS_PER_MS,
    PATROL_GAP_NS = 50 * NS_PER_MS,
    /* Looking around gets this share of one CPU, and may save up for a burst. */
    CHORE_SHARE = 400,
    CHORE_BURST_NS = 5 * NS_PER_MS,
};

struct timer_settings timer_settings;

static _Atomic pid_t running_in;
static _Atomic uint64_t next_patrol_ns;
static _Atomic uint64_t chores_paid_ns;
static pthread_key_t farewell_key;
static bool has_farewell_key;
static bool is_fresh_child;

static THREAD_LOCAL uint8_t signal_held_for_fork;

/* The child of a vfork shares our memory, but not our timers or handlers. */
static bool is_running(void)
{
    return running_in != 0 && running_in == sys_getpid();
}

static bool lock_if_running(bool (*lock)(void))
{
    if (!is_running() || !lock())
        return false;
    if (running_in != 0)
        return true;
    roster_unlock();
    return false;
}

static void arm(struct timed_thread *thread)
{
    uint64_t delay_ns = cpu_restart_ticks(thread);
    if (thread->role != ROLE_SAMPLED || !timer_signal())
        return;
    int result = roster_arm(thread, timer_signal(), delay_ns, timer_settings.period_ns);
    uint64_t unused;
    if (result < 0 && !thread->failure_is_counted && task_cpu_ns(thread->tid, &unused)) {
        thread->failure_is_counted = true;
        count_event(COUNTER_TIMERS_FAILED, 1);
    }
}

/* NULL if the thread is gone, or there is no room. */
static struct timed_thread *enrol(pid_t tid, enum thread_role role)
{
    uint64_t cpu_ns;
    if (!task_cpu_ns(tid, &cpu_ns))
        return NULL;
    struct timed_thread *thread = roster_add(tid, role);
    if (!thread) {
        count_event(COUNTER_TIMERS_FAILED, 1);
        return NULL;
    }
    thread->settled_ns = cpu_ns;
    arm(thread);
    return thread;
}

static void enrol_if_new(pid_t tid)
{
    if (!roster_find(tid))
        enrol(tid, ROLE_SAMPLED);
}

static struct ticks take_wall_ticks_owed(struct timed_thread *thread)
{
    return (struct ticks){EVENT_WALL, ACTIVITY_RUNNING,
                          atomic_exchange(&thread->wall_ticks_owed, 0)};
}

static void record_wall_ticks_owed(struct timed_thread *thread)
{
    if (thread->role != ROLE_AGENT)
        record_unsampled(thread, take_wall_ticks_owed(thread));
}

static void dismiss(struct timed_thread *thread)
{
    cpu_settle(thread, NULL);
    record_wall_ticks_owed(thread);
    roster_remove(thread);
}

static void dismiss_self(struct timed_thread *thread)
{
    record_own_name();
    if (thread->timer == NO_TIMER || roster_holder_blocks(timer_signal())) {
        dismiss(thread);
        return;
    }
    cpu_settle_own_end(thread);
    record_last_ticks(thread, take_wall_ticks_owed(thread));
    roster_remove(thread);
}

static void farewell(void *round)
{
    /* The program's own destructors are its work too, so let theirs go first. */
    enum { LAST_ROUND = 2 };
    if ((uintptr_t)round < LAST_ROUND && pthread_setspecific(farewell_key, (void *)LAST_ROUND) == 0)
        return;
    if (!lock_if_running(roster_lock))
        return;
    struct timed_thread *thread = roster_find(sys_gettid());
    if (thread)
        dismiss_self(thread);
    roster_unlock();
}

void timers_welcome(enum thread_role role, uintptr_t routine)
{
    if (!lock_if_running(roster_lock))
        return;
    /* A look around got here first, or the id belonged to a thread that left unannounced. */
    pid_t tid = sys_gettid();
    struct timed_thread *earlier = roster_find(tid);
    if (earlier)
        dismiss(earlier);
    struct timed_thread *thread = enrol(tid, role);
    if (thread)
        thread->routine = routine;
    roster_unlock();
    int saved_errno = errno;
    sampling_suspend();
    if (has_farewell_key)
        pthread_setspecific(farewell_key, (void *)1);
    sampling_unsuspend();
    errno = saved_errno;
}

void timers_spare(void)
{
    if (!lock_if_running(roster_lock))
        return;
    pid_t tid = sys_gettid();
    struct timed_thread *thread = roster_find(tid);
    if (!thread) {
        enrol(tid, ROLE_SPARED);
    } else if (thread->role == ROLE_SAMPLED) {
        thread->role = ROLE_SPARED;
        roster_disarm(thread);
        timer_signal_drain();
    }
    roster_unlock();
}

bool timers_fit_stack(size_t size)
{
    return size >= CPU_SIGNAL_FRAME_SIZE + TICK_STACK_NEED;
}

static bool take_signal_but(int unwanted)
{
    int signal = timer_signal_choose(timer_settings.named_signal, unwanted);
    if (signal)
        timer_signal_take(signal);
    else
        record_trouble(COUNTER_SIGNAL_LOST,
                       "The program took the sampling signal and no other could be used, so from "
                       "then on running threads have no stacks. signal= can name one to use.");
    return signal != 0;
}

static void move_to_other_signal(void)
{
    int taken = timer_signal();
    for (EACH_TIMED_THREAD(thread))
        roster_disarm(thread);
    timer_signal_hand_over();
    if (take_signal_but(taken))
        count_event(COUNTER_SIGNAL_MOVES, 1);
    for (EACH_TIMED_THREAD(thread)) {
        if (cpu_settle(thread, NULL))
            arm(thread);
        else
            dismiss(thread);
    }
}

void timers_yield_signal(int signal)
{
    if (signal == 0 || signal != timer_signal() || !lock_if_running(roster_lock))
        return;
    if (signal == timer_signal())
        move_to_other_signal();
    roster_unlock();
}

static void audit(struct cpu_grace grace)
{
    uint64_t process_ns = tasks_cpu_ns();
    for (EACH_TIMED_THREAD(thread)) {
        uint64_t before_ns = thread->settled_ns;
        if (!cpu_settle(thread, &grace))
            dismiss(thread);
        else if (thread->timer == NO_TIMER && thread->settled_ns > before_ns)
            arm(thread);
    }
    cpu_settle_process(process_ns);
    if (tasks_count() != roster_count())
        tasks_each(enrol_if_new);
}

static bool can_afford_chore(void)
{
    return chores_paid_ns < sys_monotonic_ns() + (uint64_t)CHORE_BURST_NS * CHORE_SHARE;
}

static void do_chore(void (*chore)(void), bool (*lock)(void))
{
    if (!can_afford_chore() || !lock_if_running(lock))
        return;
    pid_t self = sys_gettid();
    uint64_t before_ns, after_ns;
    task_cpu_ns(self, &before_ns);
    chore();
    task_cpu_ns(self, &after_ns);
    chores_paid_ns =
        max_u64(chores_paid_ns, sys_monotonic_ns()) + (after_ns - before_ns) * CHORE_SHARE;
    roster_unlock();
}

static void look_around_in_handler(void)
{
    if (timer_signal_was_replaced())
        move_to_other_signal();
    uint32_t count = tasks_count();
    if (count != 0 && count != roster_count())
        audit(CPU_GRACE_IN_PASSING);
}

void timers_look_around(void)
{
    do_chore(look_around_in_handler, roster_lock);
}

static void patrol_in_handler(void)
{
    if (cpu_time_is_unexplained())
        audit(CPU_GRACE_IN_PASSING);
}

void timers_patrol(void)
{
    uint64_t now_ns = sys_coarse_ns();
    if (now_ns < atomic_load_explicit(&next_patrol_ns, memory_order_relaxed))
        return;
    next_patrol_ns = now_ns + PATROL_GAP_NS;
    do_chore(patrol_in_handler, roster_try_lock);
}

static bool is_wanted(const struct command *command)
{
    return event_set_has(&command->events, EVENT_CPU) ||
           event_set_has(&command->events, EVENT_WALL);
}

static int check_signal(int named, struct error *error)
{
    if (timer_signal_choose(named, 0))
        return 0;
    if (named)
        return fail(error, -EBUSY,
                    "signal=%d is taken: the program handles or ignores it; name another or none",
                    named);
    return fail(error, -EBUSY,
                "no signal is free for sampling: the program has taken SIGURG and the real-time "
                "ones; name another with signal=");
}

static int prepare(const struct command *command, struct error *error)
{
    if (roster_init() < 0 || tick_init() < 0)
        return fail(error, -ENOMEM, "out of memory");
    int result = roster_probe();
    if (result < 0)
        return fail_errno(error, result, "cannot make a CPU timer%s",
                          result == -EAGAIN ? " (see ulimit -i)" : "");
    if (event_set_has(&command->events, EVENT_WALL) && tasks_count() == 0)
        return fail(error, -ENOENT, "wall needs /proc, which is not mounted");
    has_farewell_key = has_farewell_key || pthread_key_create(&farewell_key, farewell) == 0;
    /* A library's constructor runs before its imports are hooked, and may start threads. */
    patcher_set_listener(timers_look_around);
    is_fresh_child = false;
    /* A signalfd does not make the start fail, as blocked threads need no signal. */
    timer_signal_forget_readers();
    return check_signal(command->signal, error);
}

static struct timer_settings settings_for(const struct command *command)
{
    const struct event_set *events = &command->events;
    bool has_cpu = event_set_has(events, EVENT_CPU);
    uint64_t wall_ns = event_set_has(events, EVENT_WALL) ? events->interval[EVENT_WALL] : 0;
    return (struct timer_settings){
        .period_ns =
            has_cpu ? events->interval[EVENT_CPU] : min_u64(wall_ns, LONGEST_WALL_PERIOD_NS),
        .wall_interval_ns = wall_ns,
        .records_cpu = has_cpu,
        .named_signal = command->signal,
    };
}

static enum thread_role own_role(void)
{
    stack_t stack = {.ss_flags = SS_DISABLE};
    SYS_CALL(SYS_sigaltstack, NULL, &stack);
    return stack.ss_flags & SS_DISABLE || timers_fit_stack(stack.ss_size) ? ROLE_SAMPLED
                                                                          : ROLE_SPARED;
}

static void start(const struct command *command)
{
    if (!roster_lock())
        return;
    timer_settings = settings_for(command);
    running_in = sys_getpid();
    chores_paid_ns = 0;
    roster_set_quota();
    if (!is_fresh_child)
        timer_signal_find_readers();
    take_signal_but(0);
    enrol(sys_gettid(), own_role());
    if (!is_fresh_child)
        tasks_each(enrol_if_new);
    cpu_open_books();
    roster_unlock();
}

static void settle_wall(void)
{
    /* As with CPU time, what the next signal is about to fetch is no loss yet. */
    uint64_t allowed = 2 + CPU_GRACE_FOR_REPORT.each_ns / timer_settings.wall_interval_ns;
    for (EACH_TIMED_THREAD(thread)) {
        uint64_t owed = thread->wall_ticks_owed;
        if (owed > allowed || thread->timer == NO_TIMER)
            record_wall_ticks_owed(thread);
        else
            allowed -= owed;
    }
}

static void flush(void)
{
    if (!lock_if_running(roster_lock))
        return;
    if (timer_signal_was_replaced())
        move_to_other_signal();
    audit(CPU_GRACE_FOR_REPORT);
    if (timer_settings.wall_interval_ns)
        settle_wall();
    for (EACH_TIMED_THREAD(thread))
        record_name(thread->tid);
    roster_unlock();
}

static void stop(void)
{
    if (!lock_if_running(roster_lock))
        return;
    running_in = 0;
    for (EACH_TIMED_THREAD(thread))
        roster_remove(thread);
    timer_signal_release();
    roster_unlock();
}

/* Older kernels begin a fork anew when a signal comes, so a long one would never end. */
static void before_fork(void)
{
    int signal = timer_signal();
    if (signal && !(sys_block_signals(SIGNAL_BIT(signal)) & SIGNAL_BIT(signal)))
        signal_held_for_fork = (uint8_t)signal;
}

static void after_fork(void)
{
    if (signal_held_for_fork)
        sys_unblock_signals(SIGNAL_BIT(signal_held_for_fork));
    signal_held_for_fork = 0;
}

bool timers_are_held_for_fork(void)
{
    return signal_held_for_fork != 0;
}

static void after_fork_in_child(void)
{
    running_in = 0;
    is_fresh_child = true;
    roster_after_fork_in_child();
    tick_after_fork_in_child();
    timer_hooks_after_fork_in_child();
    timer_signal_release();
    after_fork();
}

const struct event_source timer_source = {
    .is_wanted = is_wanted,
    .hooks = &timer_hooks,
    .prepare = prepare,
    .start = start,
    .flush = flush,
    .stop = stop,
    .before_fork = before_fork,
    .after_fork_in_parent = after_fork,
    .after_fork_in_child = after_fork_in_child,
};
