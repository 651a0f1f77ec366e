/* Decodes aarch64 PLT stubs as bfd, gold, lld and mold write them. Safe anywhere. */
#ifndef ARCH_CPU_PLT_H
#define ARCH_CPU_PLT_H

#include <elf.h>

#include "base/cursor.h"

enum { CPU_PLT_MACHINE = EM_AARCH64 };

/* 0 outside the section. */
static inline uint32_t cpu_plt_instruction(struct bytes plt, uint64_t offset)
{
    struct cursor code = cursor_over(plt.data, plt.size);
    cursor_take(&code, offset);
    return cursor_u32(&code);
}

/* The address of the slot that the stub around `offset` jumps through, or 0.
 * A stub is: [bti c]; adrp x16, page; ldr x17, [x16, offset]; add; [autia1716]; br x17; [nop]. */
static inline uint64_t cpu_plt_slot(struct bytes plt, uint64_t plt_address, uint64_t offset)
{
    const uint32_t bti_c = 0xd503245f;
    enum { LONGEST_STUB = 6 };
    offset = align_down(offset, 4);
    if (cpu_plt_instruction(plt, offset) == bti_c)
        offset += 4;
    for (int i = 0; i < LONGEST_STUB; i++, offset -= 4) {
        uint32_t adrp = cpu_plt_instruction(plt, offset);
        uint32_t ldr = cpu_plt_instruction(plt, offset + 4);
        if ((adrp & 0x9f00001f) != 0x90000010 || (ldr & 0xffc003ff) != 0xf9400211)
            continue;
        uint64_t pages = (adrp >> 5 & 0x7ffff) << 2 | (adrp >> 29 & 3);
        int64_t distance = (int64_t)(pages << 43) >> 31;
        return align_down(plt_address + offset, 4096) + (uint64_t)distance +
               (uint64_t)(ldr >> 10 & 0xfff) * 8;
    }
    return 0;
}

#endif
