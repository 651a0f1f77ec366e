/* The stub that a borrowed x86_64 thread runs; see cli/inject/cpu.h. Here it is only data.
 *
 * %rbx holds the ticket throughout. The stub reloads the registers by itself rather than through
 * rt_sigreturn, which would make the kernel forget how much is left of an interrupted sleep. */
#include "cli/inject/cpu.h"

/* clang-format off */
__asm__(".pushsection .rodata.stub, \"a\"\n"
        TICKET_OFFSETS
        /* As in struct saved_registers. */
        ".set DEFAULT_MXCSR, REGISTERS + 160; .set HAS_XSAVE, REGISTERS + 164\n"
        ".set VECTORS, REGISTERS + 192\n"
        ".macro label name; .globl \\name; .hidden \\name; \\name: ; .endm\n"
        ".balign 16\n"
        "label stub_start\n"

        "label stub_function_call\n"
        "    fninit\n"
        "    ldmxcsr DEFAULT_MXCSR(%rbx)\n"
        "    call *%rax\n"
        "    mov %rax, RESULT(%rbx)\n"
        "    mov BELL(%rbx), %edi\n"
        "    mov BELL + 8(%rbx), %esi\n"
        "    mov BELL + 16(%rbx), %edx\n"
        "    mov $234, %eax\n" /* tgkill */
        "    syscall\n"
        "label stub_after_bell\n"
        "    jmp 1f\n"

        "label stub_system_call\n"
        "    syscall\n"
        "label stub_after_system_call\n"
        "    mov %rax, (%r12)\n"

        "1:  mov %rbx, %rsp\n"
        "    mov ERRNO(%rbx), %rdi\n"
        "    mov ERRNO + 8(%rbx), %eax\n"
        "    mov %eax, (%rdi)\n"
        "    mov DLERROR(%rbx), %rdi\n"
        "    mov DLERROR + 8(%rbx), %rax\n"
        "    mov %rax, (%rdi)\n"
        "    .irp fd, FDS, FDS + 8\n"
        "    mov \\fd(%rbx), %edi\n"
        "    test %edi, %edi\n"
        "    js 2f\n"
        "    mov $3, %eax\n" /* close */
        "    syscall\n"
        "2:\n"
        "    .endr\n"
        "    or $-1, %eax\n"
        "    or $-1, %edx\n"
        "    cmpb $0, HAS_XSAVE(%rbx)\n"
        "    je 3f\n"
        "    xrstor64 VECTORS(%rbx)\n"
        "    jmp 4f\n"
        "3:  fxrstor64 VECTORS(%rbx)\n"
        "4:  mov STACK(%rbx), %rdi\n"
        "    mov STACK_SIZE(%rbx), %rsi\n"
        "    mov $11, %eax\n" /* munmap, which refuses a negative address */
        "    syscall\n"
        "label stub_after_undoing\n"

        "    mov $2, %edi\n" /* SIG_SETMASK */
        "    lea SIGNAL_MASK(%rbx), %rsi\n"
        "    xor %edx, %edx\n"
        "    mov $8, %r10d\n"
        "    mov $14, %eax\n" /* rt_sigprocmask */
        "    syscall\n"
        "    lea REGISTERS(%rbx), %rsp\n"
        "    .irp name, r15, r14, r13, r12, rbp, rbx, r11, r10, r9, r8, rax, rcx, rdx, rsi, rdi\n"
        "    pop %\\name\n"
        "    .endr\n"
        "    iretq\n" /* loads the flags, the stack pointer and the program counter at once */
        ".balign 16\n"
        "label stub_end\n"
        ".purgem label\n"
        ".popsection\n");
/* clang-format on */
