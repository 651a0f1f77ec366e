#include "agent/exit.h"

#include <errno.h>
#include <stdlib.h>

#include "agent/actions.h"
#include "agent/notice.h"
#include "base/roomy_stack.h"
#include "base/sys.h"
#include "recording/lane.h"
#include "unwind/marks.h"

/* Long enough for another thread's dump; short enough if that thread waits for this one. */
#define EXIT_PATIENCE_NS (UINT64_C(10) * NS_PER_SECOND)

int __cxa_atexit(void (*function)(void *), void *argument, void *library);
__attribute__((weak)) int __cxa_thread_atexit_impl(void (*function)(void *), void *argument,
                                                   void *address_in_library);

/* Unless the walk reaches its root, there may be a handler further out. */
static MARKED_CALL bool may_be_in_handler(void)
{
    enum { FRAMES = 1024 };
    struct lane *lane = lane_enter();
    if (!lane)
        return true;
    struct walk walk = {.method = WALK_DWARF, .capacity = FRAMES, .end = WALK_END_DEPTH_LIMIT};
    if (lane_prepare_walk(lane, FRAMES)) {
        walk.scratch = &lane->scratch->walk;
        walk.frames = lane->scratch->frames;
        walk_from_hook(&walk);
    }
    lane_leave(lane);
    return walk.crossed_signal_frame || walk.end != WALK_END_ROOT;
}

struct ending {
    bool is_in_handler;
    int result;
    struct reply reply;
    struct error error;
};

static void finish(void *context)
{
    struct ending *ending = context;
    ending->result = control_run(action_finish, &ending->is_in_handler, EXIT_PATIENCE_NS,
                                 &ending->reply, &ending->error);
}

static void at_exit(void)
{
    if (!(session.is_running || session.owes_output) || session.pid != sys_getpid())
        return;
    struct ending ending = {.is_in_handler = !session.owes_output || may_be_in_handler()};
    struct roomy_stack *stack = roomy_stack_new();
    if (stack)
        roomy_stack_call(stack, finish, &ending);
    else
        finish(&ending);
    if (ending.result < 0)
        notice_line(ending.error.message);
    else
        notice_write(ending.reply.text);
}

static void after_exit_handlers(void *unused)
{
    (void)unused;
    at_exit();
}

void exit_follow(void)
{
    /* Tied to no library, so that it runs after the destructors of all of them. */
    __cxa_atexit(after_exit_handlers, NULL, NULL);
    at_quick_exit(at_exit);
}

static void before_exit_handlers(void *unused)
{
    (void)unused;
    if (session.owes_output)
        notice_hold_stderr();
}

void exit_guard_stderr(void)
{
    /* glibc runs the main thread's destructors of thread-local objects first thing in exit. */
    if (__cxa_thread_atexit_impl && sys_gettid() == sys_getpid())
        __cxa_thread_atexit_impl(before_exit_handlers, NULL, &exit_hooks);
}

static void at_abrupt_exit(void)
{
    if (session.owes_output)
        at_exit();
}

DEFINE_HOOK(_exit, , void, (int status), at_abrupt_exit(); real(status))
DEFINE_HOOK(_Exit, , void, (int status), at_abrupt_exit(); real(status))

static const struct hook hooks[] = {HOOK(_exit, 0), HOOK(_Exit, 0)};

struct hook_family exit_hooks = {.hooks = hooks, .count = COUNT_OF(hooks)};
