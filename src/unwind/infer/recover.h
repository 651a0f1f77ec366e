/* Ways to a caller that no unwind table vouches for. Each checks what it finds, and leaves it in
 * `walker->caller`. Safe in hooks and signal handlers. */
#ifndef UNWIND_INFER_RECOVER_H
#define UNWIND_INFER_RECOVER_H

#include "unwind/walker.h"

/* By a rule that was inferred from machine code. */
bool recover_by_inferred_rule(struct walker *walker, const struct rule *rule);

/* By the saved frame pointer and return address that the frame pointer points to. */
bool recover_by_frame_record(struct walker *walker);

/* As if the interrupted function had no frame, like a stub that ends in a computed jump. */
bool recover_without_frame(struct walker *walker);

/* By the instructions of generated code, which may change and so has no cached rule. */
bool recover_by_generated_code(struct walker *walker);

/* By a rule that counts from the frame pointer, when that register is not known. */
bool recover_without_fp(struct walker *walker, const struct rule *rule);

/* When the frame's pc or return address is lost: by searching the stack for the next frame. */
bool recover_by_search(struct walker *walker);

/* When the return address was in a link register that is not known. */
bool recover_without_link(struct walker *walker);

#endif
