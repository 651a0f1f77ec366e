/* The hooks of dlopen, dlsym and their kin; see hook/loader.h. Each asks loader_enter what to do,
 * then jumps on with the caller's return address still in place. */

    .text
    .macro stub name, variant, call
    .globl hook_\name\()_\variant
    .hidden hook_\name\()_\variant
    .type hook_\name\()_\variant, @function
hook_\name\()_\variant:
    .cfi_startproc
    endbr64
    movl $\call, %eax
    movl $\variant, %ecx
    jmp enter_loader
    .cfi_endproc
    .size hook_\name\()_\variant, . - hook_\name\()_\variant
    .endm

    .irp variant, 0, 1, 2, 3
    stub dlopen, \variant, 0
    stub dlsym, \variant, 1
    stub dlvsym, \variant, 2
    .endr

    .type enter_loader, @function
enter_loader:
    .cfi_startproc
    pushq %rdi
    .cfi_adjust_cfa_offset 8
    pushq %rsi
    .cfi_adjust_cfa_offset 8
    pushq %rdx
    .cfi_adjust_cfa_offset 8
    movl %eax, %r8d
    call loader_enter
    movq %rdx, %r11
    popq %rdx
    .cfi_adjust_cfa_offset -8
    popq %rsi
    .cfi_adjust_cfa_offset -8
    popq %rdi
    .cfi_adjust_cfa_offset -8
    testq %r11, %r11
    jz 1f
    jmp *%r11
1:  ret
    .cfi_endproc
    .size enter_loader, . - enter_loader

    .section .note.GNU-stack, "", @progbits
