/* The x86_64 time stamp counter. Safe in hooks and signal handlers. */
#ifndef ARCH_CPU_COUNTER_H
#define ARCH_CPU_COUNTER_H

#include <stdint.h>

/* It is steady and the same on all cores only if the kernel keeps time by it. */
#define CPU_COUNTER_CLOCK_SOURCE "tsc\n"

static inline uint64_t cpu_counter(void)
{
    return __builtin_ia32_rdtsc();
}

#endif
