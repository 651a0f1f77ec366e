/* See cpu_fixtures.h. */
#define ENTER "push %rbp; push %rbx; push %rax; mov %rsp, %rbx; mov %rsi, %rbp\n"
#define DESCRIBE ".cfi_def_cfa_offset 32; .cfi_offset rbp, -16; .cfi_offset rbx, -24\n"
#define CALL "call *%rdi\n"
#define MOVE_TO_VALUE "mov %rsi, %rsp\n"
#define REALIGN "and $-256, %rsp\n"
#define MOVE_BACK "mov %rbx, %rsp\n"
#define LEAVE "pop %rax; pop %rbx; pop %rbp; ret\n"
#define CFA_IN_SAVED_REGISTER ".cfi_def_cfa_register rbx\n"
#define CFA_IN_SCRATCH_REGISTER ".cfi_def_cfa_register rcx\n"

#define URETPROBE_TRAMPOLINE "\xcc"

enum { TRAP_FLAG = 0x100 };

static inline void prepare_code_for_stepping(uintptr_t start, uintptr_t end)
{
    (void)start;
    (void)end;
}

static inline void trap_now(void)
{
    __asm__ volatile("int3" ::: "memory");
}

static inline void stop_stepping(ucontext_t *context)
{
    context->uc_mcontext.gregs[REG_EFL] &= ~TRAP_FLAG;
}

static inline void trap_after_next_instruction(ucontext_t *context)
{
    context->uc_mcontext.gregs[REG_EFL] |= TRAP_FLAG;
}

/* The return address, if the instruction at `previous` was a call. Otherwise 0. */
static inline uintptr_t call_just_made(const ucontext_t *context, uintptr_t previous)
{
    const uint8_t *code = (const uint8_t *)previous;
    while (*code == 0x66 || *code == 0x67 || *code == 0x3e || (*code & 0xf0) == 0x40)
        code++;
    bool is_call = code[0] == 0xe8 || (code[0] == 0xff && (code[1] & 0x38) == 0x10);
    return is_call ? *(const uintptr_t *)context->uc_mcontext.gregs[REG_RSP] : 0;
}

static inline bool table_is_known_to_be_wrong(uintptr_t pc)
{
    (void)pc;
    return false;
}
