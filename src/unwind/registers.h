/* The registers of one frame, by their DWARF numbers, and which of them are known.
 * Safe in hooks and signal handlers. */
#ifndef UNWIND_REGISTERS_H
#define UNWIND_REGISTERS_H

#include "cpu_frame.h"

struct registers {
    uintptr_t pc;
    uint64_t known; /* a bit for each register; the stack pointer's is always set */
    /* The instruction at `pc` has yet to run. Otherwise `pc` is a return address, which may lie
     * past the end of the function that made the call. */
    bool interrupted;
    uintptr_t value[CPU_REGISTER_COUNT];
};

#define REGISTER_BIT(number) (UINT64_C(1) << (number))
#define ALL_REGISTERS (REGISTER_BIT(CPU_REGISTER_COUNT) - 1)

static inline bool register_is_known(const struct registers *registers, uint64_t number)
{
    return number < CPU_REGISTER_COUNT && (registers->known & REGISTER_BIT(number));
}

/* An address inside the instruction that the frame is executing. */
static inline uintptr_t instruction_address(uintptr_t pc, bool interrupted)
{
    return interrupted ? pc : pc - 1;
}

#endif
