/* The loop in which nearly all frames are walked. Anything unusual is left to walk.c. */
#include "unwind/walker.h"

void walker_run_warm(struct walker *walker)
{
    struct walk *walk = walker->walk;
    struct registers *registers = &walker->registers;
    const struct rule_cache cache = walker->cache;
    const uintptr_t top = walker->stack.trusted.end;
    uintptr_t pc = registers->pc;
    uintptr_t sp = registers->value[CPU_SP];
    uintptr_t fp = registers->value[CPU_FP];
    uint32_t count = walk->count;
    struct rule rule;
    if (registers->interrupted || !register_is_known(registers, CPU_FP) ||
        !range_holds(walker->stack.trusted, sp, 1) || walk->stack_pointers)
        return;
    while (count < walk->capacity && rule_cache_find(cache, pc, &rule) &&
           rule.kind <= RULE_FROM_FP && !(rule.flags & (RULE_MARKED | RULE_INFERRED))) {
        uintptr_t base = rule.kind == RULE_FROM_FP ? fp : sp;
        uintptr_t cfa = base + (uintptr_t)rule.cfa_offset;
        if (base < sp || base > top || cfa > top)
            break;
        if (!(rule.flags & RULE_IN_AGENT)) {
            walk->frames[count++] = rule.frame;
            walker->may_be_nested &= (rule.flags & RULE_IN_ALLOCATOR) != 0;
        }
        uintptr_t slot = base + (uintptr_t)rule.return_offset;
        pc = cpu_strip_return_address(load_trusted_word(slot));
        if (rule.fp_distance)
            fp = load_trusted_word(slot + (uintptr_t)rule.fp_distance);
        sp = cfa;
        registers->known = REGISTER_BIT(CPU_SP) | REGISTER_BIT(CPU_FP);
    }
    registers->pc = pc;
    registers->value[CPU_SP] = sp;
    registers->value[CPU_FP] = fp;
    walk->count = count;
}
