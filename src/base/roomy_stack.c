#include "base/roomy_stack.h"

#include <signal.h>
#include <sys/mman.h>

#include "base/sys.h"

/* The guard is a whole number of pages on every kernel. */
enum { STACK_SIZE = 4 << 20, GUARD_SIZE = 64 << 10 };

void cpu_call_on_stack(void *argument, void (*function)(void *), void *stack_top);

struct roomy_stack *roomy_stack_new(void)
{
    void *stack = sys_map(STACK_SIZE);
    if (stack)
        SYS_CALL(SYS_mprotect, stack, GUARD_SIZE, PROT_NONE);
    return stack;
}

void roomy_stack_free(struct roomy_stack *stack)
{
    if (stack)
        sys_unmap(stack, STACK_SIZE);
}

static uint64_t signal_bit(int signal)
{
    return UINT64_C(1) << (signal - 1);
}

void roomy_stack_call(struct roomy_stack *stack, void (*function)(void *), void *argument)
{
    /* A handler, such as a garbage collector's, may take the stack it runs on for the thread's.
     * Signals that the code itself raises cannot wait. */
    uint64_t blocked = ~(signal_bit(SIGSEGV) | signal_bit(SIGBUS) | signal_bit(SIGSYS) |
                         signal_bit(SIGTRAP) | signal_bit(SIGILL) | signal_bit(SIGFPE));
    uint64_t before = 0;
    bool changed = SYS_CALL(SYS_rt_sigprocmask, SIG_BLOCK, &blocked, &before, sizeof before) == 0;
    cpu_call_on_stack(argument, function, (char *)stack + STACK_SIZE);
    if (changed)
        SYS_CALL(SYS_rt_sigprocmask, SIG_SETMASK, &before, 0, sizeof before);
}
