/* Ranges of code whose frames a language runtime wants to be offered, such as its interpreter's
 * loop. A claim lasts as long as the process, and is consulted only when a rule is derived, so
 * other frames cost no more for it. Safe in hooks and signal handlers, from any thread. */
#ifndef UNWIND_CLAIMS_H
#define UNWIND_CLAIMS_H

#include "base/compiler.h"

enum { MOST_CLAIMS = 256 };

/* Claiming a range again changes nothing. Returns 0, -EINVAL if it is empty, or -ENOSPC. */
int claim_code(uintptr_t start, uintptr_t end);

bool code_is_claimed(uintptr_t address);

#endif
