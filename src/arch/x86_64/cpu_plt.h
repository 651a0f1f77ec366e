/* Decodes x86_64 PLT stubs as bfd, gold, lld and mold write them. Safe anywhere. */
#ifndef ARCH_CPU_PLT_H
#define ARCH_CPU_PLT_H

#include <elf.h>

#include "base/cursor.h"

enum { CPU_PLT_MACHINE = EM_X86_64 };

static inline bool cpu_plt_skip(struct cursor *code, const char *opcode)
{
    size_t size = strlen(opcode);
    return code->left >= size && memcmp(code->next, opcode, size) == 0 && cursor_take(code, size);
}

/* The slot of a stub that starts at `offset`, or 0 if none does. */
static inline uint64_t cpu_plt_decode(struct bytes plt, uint64_t plt_address, uint64_t offset)
{
    struct cursor code = cursor_over(plt.data + offset, plt.size - offset);
    cpu_plt_skip(&code, "\xf3\x0f\x1e\xfa"); /* endbr64 */
    if (cpu_plt_skip(&code, "\x41\xbb"))     /* mov $index, %r11d */
        cursor_u32(&code);
    cpu_plt_skip(&code, "\xf2");          /* bnd */
    if (!cpu_plt_skip(&code, "\xff\x25")) /* jmp *slot(%rip) */
        return 0;
    int64_t displacement = (int32_t)cursor_u32(&code);
    return code.failed ? 0 : plt_address + plt.size - code.left + (uint64_t)displacement;
}

/* The address of the slot that the stub around `offset` jumps through, or 0. */
static inline uint64_t cpu_plt_slot(struct bytes plt, uint64_t plt_address, uint64_t offset)
{
    /* A stub that needs neither lazy binding nor endbr64 takes 8 bytes, any other 16. */
    uint64_t slot = cpu_plt_decode(plt, plt_address, align_down(offset, 8));
    return slot ? slot : cpu_plt_decode(plt, plt_address, align_down(offset, 16));
}

#endif
