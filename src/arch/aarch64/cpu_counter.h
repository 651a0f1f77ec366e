/* The aarch64 virtual counter. Safe in hooks and signal handlers. */
#ifndef ARCH_CPU_COUNTER_H
#define ARCH_CPU_COUNTER_H

#include <stdint.h>

/* It is steady and the same on all cores, whatever the kernel keeps time by. */
#define CPU_COUNTER_CLOCK_SOURCE ""

static inline uint64_t cpu_counter(void)
{
    uint64_t ticks;
    __asm__ volatile("mrs %0, cntvct_el0" : "=r"(ticks));
    return ticks;
}

#endif
