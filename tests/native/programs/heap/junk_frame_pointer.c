/* Calls malloc 4,000 times with junk in the frame-pointer register: random words, and addresses
 * in and around the stack. */
#include <stdint.h>

#include "fixture.h"

void *malloc_with_junk(size_t size, uintptr_t junk);

/* clang-format off */
__asm__(".text\n.globl malloc_with_junk\n.type malloc_with_junk, %function\nmalloc_with_junk:\n"
        ".cfi_startproc\n"
#ifdef __x86_64__
        "push %rbp\n.cfi_def_cfa_offset 16\n.cfi_offset rbp, -16\n"
        "mov %rsi, %rbp\ncall malloc@PLT\n"
        "pop %rbp\n.cfi_def_cfa_offset 8\n.cfi_restore rbp\nret\n"
#else
        "stp x29, x30, [sp, -16]!\n.cfi_def_cfa_offset 16\n.cfi_offset 29, -16\n.cfi_offset 30, -8\n"
        "mov x29, x1\nbl malloc\n"
        "ldp x29, x30, [sp], 16\n.cfi_def_cfa_offset 0\n.cfi_restore 29\n.cfi_restore 30\nret\n"
#endif
        ".cfi_endproc\n.size malloc_with_junk, . - malloc_with_junk\n");
/* clang-format on */

FRAME int main(void)
{
    uint64_t random = 1;
    for (int i = 0; i < 2000; i++) {
        random = random * 6364136223846793005 + 1442695040888963407;
        free(malloc_with_junk(10, random >> (i % 64)));
        free(malloc_with_junk(10, (uintptr_t)&random + (random >> 48) - 4096));
    }
    return 0;
}
