/* The hooks of dlopen, dlsym and their kin; see hook/loader.h. Each asks loader_enter what to do,
 * then jumps on with the caller's return address still in place. */

    .text
    .macro stub name, variant, call
    .globl hook_\name\()_\variant
    .hidden hook_\name\()_\variant
    .type hook_\name\()_\variant, %function
hook_\name\()_\variant:
    .cfi_startproc
    hint 34 /* bti c */
    mov w4, \call
    mov w3, \variant
    b enter_loader
    .cfi_endproc
    .size hook_\name\()_\variant, . - hook_\name\()_\variant
    .endm

    .irp variant, 0, 1, 2, 3
    stub dlopen, \variant, 0
    stub dlsym, \variant, 1
    stub dlvsym, \variant, 2
    .endr

    .type enter_loader, %function
enter_loader:
    .cfi_startproc
    stp x29, x30, [sp, -48]!
    .cfi_def_cfa_offset 48
    .cfi_offset x29, -48
    .cfi_offset x30, -40
    mov x29, sp
    stp x0, x1, [sp, 16]
    str x2, [sp, 32]
    bl loader_enter
    /* x16, because a landing pad for calls also accepts a jump through it. */
    mov x16, x1
    cbz x16, 1f
    ldp x0, x1, [sp, 16]
    ldr x2, [sp, 32]
1:  ldp x29, x30, [sp], 48
    .cfi_restore x29
    .cfi_restore x30
    .cfi_def_cfa_offset 0
    cbz x16, 2f
    br x16
2:  ret
    .cfi_endproc
    .size enter_loader, . - enter_loader

    .section .note.GNU-stack, "", %progbits
