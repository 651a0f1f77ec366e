/* Marks tell the walker which of the agent's frames are hooks. They are address ranges, each a
 * linker section, so they survive `strip`. Safe in hooks and signal handlers. */
#ifndef UNWIND_MARKS_H
#define UNWIND_MARKS_H

#include "base/compiler.h"

/* For a hook that allocates: samples taken beneath it by the allocator itself are duplicates. */
#define MARKED_ALLOCATION __attribute__((section("hookprof_allocation_hooks"), noinline))
/* For any other function that takes a sample on behalf of its caller. */
#define MARKED_CALL __attribute__((section("hookprof_call_hooks"), noinline))

/* Whether a walk would recognise `hook` as marked and be able to step out of it. */
bool mark_resolves(const void *hook);

/* RULE_IN_ALLOCATION_HOOK, RULE_IN_CALL_HOOK or 0. */
uint8_t mark_at(uintptr_t address);

#endif
