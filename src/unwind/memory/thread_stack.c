#include "unwind/memory/thread_stack.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/auxv.h>

#include "base/sys.h"
#include "unwind/memory/safe_read.h"

/* Bounds the time of one exploration. A stack that grew by more at once is still walked. */
enum { LONGEST_EXPLORATION = 128 << 20 };

THREAD_LOCAL struct thread_stack thread_stack;

static uintptr_t main_stack_top;
static uintptr_t main_thread; /* its descriptor, or 0 if another thread started the agent */

static bool leads_process(void)
{
    return sys_gettid() == sys_getpid();
}

void thread_stack_init(void)
{
    main_stack_top = getauxval(AT_RANDOM);
    if (leads_process())
        main_thread = (uintptr_t)pthread_self();
}

static uintptr_t find_top(void)
{
    uintptr_t self = (uintptr_t)pthread_self();
    /* A thread that forks leads the child, but stays on its own stack. */
    bool is_main = main_thread ? self == main_thread : leads_process();
    return is_main ? main_stack_top : self;
}

struct address_range thread_stack_explore(uintptr_t sp)
{
    const struct address_range none = {0, 0};
    struct thread_stack *stack = &thread_stack;
    if (stack->known.end == 0) {
        uintptr_t top = find_top();
        stack->known.start = top;
        atomic_signal_fence(memory_order_seq_cst); /* a handler must never see [0, top) */
        stack->known.end = top;
    }
    uintptr_t start = stack->known.start;
    uintptr_t lowest = align_down(sp, SMALLEST_PAGE);
    if (sp >= start || lowest <= stack->floor || start - sp > LONGEST_EXPLORATION)
        return none;
    for (uintptr_t page = lowest; page < start; page += SMALLEST_PAGE) {
        if (!page_is_readable(page)) {
            stack->floor = page;
            return none;
        }
    }
    stack->known.start = lowest;
    return stack->known;
}
