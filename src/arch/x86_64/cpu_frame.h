/* x86_64's registers and stack frames, as the unwinder sees them.
 * Safe in hooks and signal handlers. */
#ifndef ARCH_CPU_FRAME_H
#define ARCH_CPU_FRAME_H

#include <signal.h>
#include <ucontext.h>

#include "base/compiler.h"

enum {
    /* DWARF's numbers. */
    CPU_FP = 6,
    CPU_SP = 7,
    CPU_RETURN = 16,
    CPU_REGISTER_COUNT = 17,

    CPU_HAS_LINK_REGISTER = false,
    CPU_RECORD_ENDS_FRAME = true, /* the caller's stack pointer is just above a frame record */
    CPU_INSTRUCTION_ALIGNMENT = 1,
    /* From the stack pointer in the signal trampoline to the ucontext_t. */
    CPU_SIGNAL_CONTEXT_OFFSET = 0,
    CPU_CONTEXT_PC_OFFSET = offsetof(ucontext_t, uc_mcontext.gregs[REG_RIP]),
    /* Up to the last call in musl's _start, and in the entry point of glibc's loader. */
    CPU_PROGRAM_ENTRY_SIZE = 24,
    CPU_LOADER_ENTRY_SIZE = 80,
};

/* Commonest first, prefixes aside. */
#define CPU_CALL_SIZES 5, 2, 3, 6, 4, 7
#define CPU_CALLEE_SAVED UINT64_C(0xf048) /* rbx, rbp, r12 to r15 */

/* Where a ucontext_t keeps a register. */
static inline size_t cpu_context_offset(unsigned number)
{
    static const uint8_t slots[CPU_REGISTER_COUNT] = {
        REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI, REG_RBP, REG_RSP, REG_R8,
        REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP,
    };
    return offsetof(ucontext_t, uc_mcontext.gregs) + slots[number] * sizeof(greg_t);
}

/* Stores the stack pointer and the callee-saved registers. Returns the pc at which they hold,
 * which may be treated as a return address. */
// NOLINTNEXTLINE(readability-non-const-parameter): the assembly writes through it
ALWAYS_INLINE uintptr_t cpu_capture_registers(uintptr_t *value)
{
    uintptr_t pc;
    __asm__ volatile("mov %%rbx, 3*8(%1)\n\t"
                     "mov %%rbp, 6*8(%1)\n\t"
                     "mov %%rsp, 7*8(%1)\n\t"
                     "mov %%r12, 12*8(%1)\n\t"
                     "mov %%r13, 13*8(%1)\n\t"
                     "mov %%r14, 14*8(%1)\n\t"
                     "mov %%r15, 15*8(%1)\n\t"
                     "lea 0(%%rip), %0"
                     : "=r"(pc)
                     : "r"(value)
                     : "memory");
    return pc;
}

static inline uintptr_t cpu_strip_return_address(uintptr_t address)
{
    return address;
}

/* Registers that expressions name but no frame saves: the PLT's rule depends on rip. */
static inline bool cpu_special_register(uint64_t number, uintptr_t pc, uintptr_t *value)
{
    *value = pc;
    return number == CPU_RETURN;
}

/* Where the function of a context fresh from makecontext will return to. */
static inline uintptr_t cpu_first_return_address(const ucontext_t *context)
{
    return *(const uintptr_t *)context->uc_mcontext.gregs[REG_RSP];
}

#endif
