/* aarch64's registers and stack frames, as the unwinder sees them.
 * Safe in hooks and signal handlers. */
#ifndef ARCH_CPU_FRAME_H
#define ARCH_CPU_FRAME_H

#include <signal.h>
#include <ucontext.h>

#include "base/compiler.h"

enum {
    /* DWARF's numbers. */
    CPU_FP = 29,
    CPU_RETURN = 30,
    CPU_SP = 31,
    CPU_REGISTER_COUNT = 32,
    CPU_VECTOR_GRANULES = 46,

    CPU_HAS_LINK_REGISTER = true,
    CPU_RECORD_ENDS_FRAME = false, /* gcc puts a frame record below the locals */
    CPU_INSTRUCTION_ALIGNMENT = 4,
    /* From the stack pointer in the signal trampoline to the ucontext_t. */
    CPU_SIGNAL_CONTEXT_OFFSET = sizeof(siginfo_t),
    CPU_CONTEXT_PC_OFFSET = offsetof(ucontext_t, uc_mcontext.pc),
    /* Up to the last call in musl's _start, and in the entry point of glibc's loader. */
    CPU_PROGRAM_ENTRY_SIZE = 28,
    CPU_LOADER_ENTRY_SIZE = 80,
};

#define CPU_CALL_SIZES 4
#define CPU_CALLEE_SAVED UINT64_C(0x3ff80000) /* x19 to x29 */

/* Where a ucontext_t keeps a register. The stack pointer follows x30. */
static inline size_t cpu_context_offset(unsigned number)
{
    return offsetof(ucontext_t, uc_mcontext.regs) + number * sizeof(uint64_t);
}

/* Stores the stack pointer and the callee-saved registers. Returns the pc at which they hold,
 * which may be treated as a return address. Claiming x30 makes the caller save it first. */
// NOLINTNEXTLINE(readability-non-const-parameter): the assembly writes through it
ALWAYS_INLINE uintptr_t cpu_capture_registers(uintptr_t *value)
{
    uintptr_t pc;
    __asm__ volatile("stp x19, x20, [%1, 19*8]\n\t"
                     "stp x21, x22, [%1, 21*8]\n\t"
                     "stp x23, x24, [%1, 23*8]\n\t"
                     "stp x25, x26, [%1, 25*8]\n\t"
                     "stp x27, x28, [%1, 27*8]\n\t"
                     "str x29, [%1, 29*8]\n\t"
                     "mov x16, sp\n\t"
                     "str x16, [%1, 31*8]\n\t"
                     "adr %0, ."
                     : "=r"(pc)
                     : "r"(value)
                     : "x16", "x30", "memory");
    return pc;
}

/* Removes a pointer authentication code. XPACLRI does nothing on cores that have none. */
static inline uintptr_t cpu_strip_return_address(uintptr_t address)
{
    register uintptr_t x30 __asm__("x30") = address;
    __asm__("hint 7" : "+r"(x30));
    return x30;
}

/* Registers that expressions name but no frame saves: frames with SVE locals depend on VG. */
bool cpu_special_register(uint64_t number, uintptr_t pc, uintptr_t *value);

/* Where the function of a context fresh from makecontext will return to. */
static inline uintptr_t cpu_first_return_address(const ucontext_t *context)
{
    return context->uc_mcontext.regs[CPU_RETURN];
}

#endif
