/* The parts of these programs that are written for each CPU. */
#ifndef UNWIND_CPU_FIXTURES_H
#define UNWIND_CPU_FIXTURES_H

#include <stdbool.h>
#include <stdint.h>
#include <ucontext.h>

#ifdef __x86_64__
#include "fixtures_x86_64.h"
#else
#include "fixtures_aarch64.h"
#endif

#endif
