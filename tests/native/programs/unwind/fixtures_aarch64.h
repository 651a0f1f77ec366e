/* See cpu_fixtures.h. A program cannot ask this CPU for single steps, so they are made with
 * breakpoints on each instruction's successors. */
#include <sys/mman.h>
#include <unistd.h>

#include "fixture.h"

#define ENTER "bti c; stp x29, x30, [sp, -32]!; str x19, [sp, 16]; mov x19, sp; mov x29, x1\n"
#define DESCRIBE \
    ".cfi_def_cfa_offset 32; .cfi_offset 29, -32; .cfi_offset 30, -24; .cfi_offset 19, -16\n"
#define CALL "blr x0\n"
#define MOVE_TO_VALUE "mov sp, x1\n"
#define REALIGN "and sp, x19, -256\n"
#define MOVE_BACK "mov sp, x19\n"
#define LEAVE "ldr x19, [sp, 16]; ldp x29, x30, [sp], 32; ret\n"
#define CFA_IN_SAVED_REGISTER ".cfi_def_cfa_register 19\n"
#define CFA_IN_SCRATCH_REGISTER ".cfi_def_cfa_register 9\n"

#define URETPROBE_TRAMPOLINE "\xa0\x00\x20\xd4"

#define BREAKPOINT UINT32_C(0xd4200000)
#define MOV_X8_RT_SIGRETURN UINT32_C(0xd2801168)

static struct {
    uint32_t *place;
    uint32_t original;
} breakpoints[2];
static int breakpoint_count;

static inline void prepare_code_for_stepping(uintptr_t start, uintptr_t end)
{
    start &= -(uintptr_t)getpagesize();
    REQUIRE(mprotect((void *)start, end - start, PROT_READ | PROT_WRITE | PROT_EXEC) == 0);
}

static inline void trap_now(void)
{
    __asm__ volatile("brk 0" ::: "memory");
}

static inline void write_instruction(uint32_t *place, uint32_t instruction)
{
    *place = instruction;
    __builtin___clear_cache((char *)place, (char *)(place + 1));
}

static inline void stop_stepping(ucontext_t *context)
{
    if (breakpoint_count == 0)
        context->uc_mcontext.pc += 4; /* over trap_now's */
    while (breakpoint_count > 0) {
        breakpoint_count--;
        write_instruction(breakpoints[breakpoint_count].place,
                          breakpoints[breakpoint_count].original);
    }
}

static inline void plant_breakpoint(uint32_t *place)
{
    if (*place == MOV_X8_RT_SIGRETURN) /* the trap's own handler returns through there */
        return;
    breakpoints[breakpoint_count].place = place;
    breakpoints[breakpoint_count++].original = *place;
    write_instruction(place, BREAKPOINT);
}

static inline int32_t signed_field(uint32_t instruction, int lowest, int width)
{
    return (int32_t)(instruction << (32 - lowest - width)) >> (32 - width);
}

static inline void trap_after_next_instruction(ucontext_t *context)
{
    uint32_t *pc = (uint32_t *)context->uc_mcontext.pc;
    uint32_t word = *pc;
    if ((word & 0x7c000000) == 0x14000000) { /* b, bl */
        plant_breakpoint(pc + signed_field(word, 0, 26));
    } else if ((word & 0xfe000000) == 0xd6000000) { /* br, blr, ret */
        plant_breakpoint((uint32_t *)context->uc_mcontext.regs[word >> 5 & 31]);
    } else {
        plant_breakpoint(pc + 1);
        if ((word & 0xff000000) == 0x54000000 || (word & 0x7e000000) == 0x34000000)
            plant_breakpoint(pc + signed_field(word, 5, 19)); /* b.cond, cbz */
        else if ((word & 0x7e000000) == 0x36000000)
            plant_breakpoint(pc + signed_field(word, 5, 14)); /* tbz */
    }
}

/* The return address, if the instruction at `previous` was a call. Otherwise 0. */
static inline uintptr_t call_just_made(const ucontext_t *context, uintptr_t previous)
{
    (void)context;
    uint32_t word = *(const uint32_t *)previous;
    bool is_call = (word & 0xfc000000) == 0x94000000 || (word & 0xfffffc1f) == 0xd63f0000;
    return is_call ? previous + 4 : 0;
}

/* At the first instruction of glibc's lazy resolver, nothing tells of the PLT's push. */
static inline bool table_is_known_to_be_wrong(uintptr_t pc)
{
    return ((const uint32_t *)pc)[1] == 0xa9b327e8; /* stp x8, x9, [sp, -208]! */
}
