/* What a sampling signal needs to know of an aarch64 thread. Safe in hooks and signal handlers. */
#ifndef ARCH_CPU_THREAD_H
#define ARCH_CPU_THREAD_H

#include <signal.h>
#include <sys/syscall.h>
#include <ucontext.h>

#include "base/compiler.h"

/* The kernel's signal frame, unless very wide vectors are in use. */
enum { CPU_SIGNAL_FRAME_SIZE = 4736 };

/* In that frame, the siginfo's address minus the context's. */
enum { CPU_CONTEXT_TO_SIGINFO = -128 };

static inline uintptr_t cpu_thread_pointer(void)
{
    uintptr_t pointer;
    __asm__ volatile("mrs %0, tpidr_el0" : "=r"(pointer));
    return pointer;
}

/* Whether the signal came as rt_sigprocmask returned. */
static inline bool cpu_context_follows_unblocking(const ucontext_t *context)
{
    const mcontext_t *saved = &context->uc_mcontext;
    return saved->regs[8] == SYS_rt_sigprocmask && saved->regs[0] == 0 &&
           saved->regs[3] == sizeof(uint64_t);
}

#endif
