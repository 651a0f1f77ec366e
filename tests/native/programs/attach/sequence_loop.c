/* Spends most of its time in a restartable sequence, and checks that it never comes back into one
 * after running elsewhere. x86_64 and glibc only. */
#include <sys/rseq.h>

#include "target.h"

/* Returns false if the kernel aborted it. The kernel clears the thread's pointer to the sequence
 * when it finds the thread outside, so a completed run that lacks the pointer has been left. */
/* NOLINTNEXTLINE(readability-non-const-parameter): the assembly writes through it */
FRAME static bool run_sequence(struct rseq *area, uint64_t *pointer_at_end)
{
    __asm__ goto(".pushsection .data.rel.ro, \"aw\"\n"
                 ".balign 32\n"
                 "3: .long 0, 0; .quad 1f, 2f - 1f, 4f\n"
                 ".popsection\n"
                 "   mov $20000, %%ecx\n"
                 "   lea 3b(%%rip), %%rax\n"
                 "   mov %%rax, (%0)\n"
                 "1: dec %%ecx\n"
                 "   jnz 1b\n"
                 "   mov (%0), %%rax\n"
                 "   mov %%rax, (%1)\n"
                 "2: jmp 5f\n"
                 "   .long %c2\n"
                 "4: jmp %l[aborted]\n"
                 "5:\n"
                 :
                 : "r"(&area->rseq_cs), "r"(pointer_at_end), "i"(RSEQ_SIG)
                 : "rax", "rcx", "memory", "cc"
                 : aborted);
    return true;
aborted:
    return false;
}

int main(void)
{
    REQUIRE(__rseq_size > 0);
    struct rseq *area = (struct rseq *)((char *)__builtin_thread_pointer() + __rseq_offset);
    for (begin(); !is_ending; allocate_one()) {
        uint64_t pointer = 0;
        REQUIRE(!run_sequence(area, &pointer) || pointer != 0);
        for (int i = 0; i < 5000; i++)
            keep(area);
    }
    return finish();
}
