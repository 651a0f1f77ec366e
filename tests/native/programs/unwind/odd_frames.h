/* Frames that no compiler would make. */
#ifndef UNWIND_ODD_FRAMES_H
#define UNWIND_ODD_FRAMES_H

#include "cpu_fixtures.h"

typedef void callback(void);

/* Each calls `function` with `value` in the frame pointer, from an odd kind of frame. */
void call_with_table(callback *function, uintptr_t value);
void call_without_table(callback *function, uintptr_t value);
void call_inscrutably(callback *function, uintptr_t value); /* nor does its code tell its size */
void call_with_bad_table(callback *function, uintptr_t value);
void call_through_saved_register(callback *function, uintptr_t value); /* which holds the CFA */
void call_through_scratch_register(callback *function, uintptr_t value);
/* Moves to the stack that ends at `value`, and its table does not say so. */
void call_on_stack(callback *function, uintptr_t value);

#define ASSEMBLY_FUNCTION(name, body)                                                            \
    __asm__(".text\n.p2align 4\n.globl " #name "\n.type " #name ", %function\n" #name ":\n" body \
            "\n.size " #name ", . - " #name)
#define WITH_TABLE(body) ".cfi_startproc\n" body "\n.cfi_endproc"
#define RESTORE_UNSAVED_STATE ".cfi_escape 0x0b\n"

ASSEMBLY_FUNCTION(call_with_table, WITH_TABLE(ENTER DESCRIBE CALL LEAVE));
ASSEMBLY_FUNCTION(call_without_table, ENTER CALL LEAVE);
ASSEMBLY_FUNCTION(call_inscrutably, ENTER REALIGN CALL MOVE_BACK LEAVE);
ASSEMBLY_FUNCTION(call_with_bad_table, WITH_TABLE(ENTER DESCRIBE RESTORE_UNSAVED_STATE CALL LEAVE));
ASSEMBLY_FUNCTION(call_through_saved_register,
                  WITH_TABLE(ENTER DESCRIBE CFA_IN_SAVED_REGISTER REALIGN CALL MOVE_BACK LEAVE));
ASSEMBLY_FUNCTION(call_through_scratch_register,
                  WITH_TABLE(ENTER DESCRIBE CFA_IN_SCRATCH_REGISTER CALL LEAVE));
ASSEMBLY_FUNCTION(call_on_stack, WITH_TABLE(ENTER DESCRIBE MOVE_TO_VALUE CALL MOVE_BACK LEAVE));

#endif
