/* What a sampling signal needs to know of an x86_64 thread. Safe in hooks and signal handlers. */
#ifndef ARCH_CPU_THREAD_H
#define ARCH_CPU_THREAD_H

#include <signal.h>
#include <ucontext.h>

#include "base/compiler.h"

/* The kernel's signal frame with AVX-512. Hosts that ask for AMX must have room for more anyway. */
enum { CPU_SIGNAL_FRAME_SIZE = 3584 };

/* In that frame, the siginfo's address minus the context's. */
enum { CPU_CONTEXT_TO_SIGINFO = 304 };

static inline uintptr_t cpu_thread_pointer(void)
{
    uintptr_t pointer;
    __asm__ volatile("mov %%fs:0, %0" : "=r"(pointer));
    return pointer;
}

/* Whether the signal came as rt_sigprocmask returned. The call's number is gone by then, so it is
 * known by its arguments; `syscall` leaves its return address in rcx. */
static inline bool cpu_context_follows_unblocking(const ucontext_t *context)
{
    const greg_t *saved = context->uc_mcontext.gregs;
    return saved[REG_RCX] == saved[REG_RIP] && saved[REG_RAX] == 0 &&
           saved[REG_R10] == sizeof(uint64_t) &&
           (saved[REG_RDI] == SIG_UNBLOCK || saved[REG_RDI] == SIG_SETMASK);
}

#endif
