/* The stub that a borrowed aarch64 thread runs; see cli/inject/cpu.h. Here it is only data.
 *
 * x19 holds the ticket throughout. No instruction jumps without a register to spare, so the stub
 * ends in rt_sigreturn, on a signal frame that follows the ticket. */
#include "cli/inject/cpu.h"

/* clang-format off */
__asm__(".pushsection .rodata.stub, \"a\"\n"
        TICKET_OFFSETS
        ".set SAVED_X0, REGISTERS + 312\n" /* as in struct signal_frame */
        ".macro label name; .globl \\name; .hidden \\name; \\name: ; .endm\n"
        ".balign 16\n"
        "label stub_start\n"

        "label stub_function_call\n"
        "    msr fpcr, xzr\n"
        "    blr x8\n"
        "    str x0, [x19, RESULT]\n"
        "    ldp x0, x1, [x19, BELL]\n"
        "    ldr x2, [x19, BELL + 16]\n"
        "    mov x8, 131\n" /* tgkill */
        "    svc 0\n"
        "label stub_after_bell\n"
        "    b 1f\n"

        "label stub_system_call\n"
        "    svc 0\n"
        "label stub_after_system_call\n"
        "    str x0, [x20]\n"

        "1:  mov sp, x19\n"
        "    ldp x0, x1, [x19, ERRNO]\n"
        "    str w1, [x0]\n"
        "    ldp x0, x1, [x19, DLERROR]\n"
        "    str x1, [x0]\n"
        "    mov x8, 57\n" /* close */
        "    .irp fd, FDS, FDS + 8\n"
        "    ldr x0, [x19, \\fd]\n"
        "    tbnz x0, 63, 2f\n"
        "    svc 0\n"
        "2:\n"
        "    .endr\n"
        "    ldp x0, x1, [x19, STACK]\n"
        "    mov x8, 215\n" /* munmap, which refuses a negative address */
        "    svc 0\n"
        /* At a system call stop, ptrace can set neither x7 nor the x0 that a restart uses. */
        "    ldr x0, [x19, SAVED_X0]\n"
        "    ldr x7, [x19, SAVED_X0 + 56]\n"
        "    mov x8, 172\n" /* getpid */
        "    svc 0\n"
        "label stub_after_undoing\n"

        "    add sp, x19, REGISTERS\n"
        "    mov x8, 139\n" /* rt_sigreturn */
        "    svc 0\n"
        ".balign 16\n"
        "label stub_end\n"
        ".purgem label\n"
        ".popsection\n");
/* clang-format on */
