#include "unwind/machine_code.h"

#define CODE_IS(code, address, text) code_is(code, address, text, sizeof(text) - 1)

static bool code_is(struct memory *code, uintptr_t address, const char *expected, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        char byte;
        if (!memory_read(code, address + i, &byte, 1) || byte != expected[i])
            return false;
    }
    return true;
}

bool code_returns_from_signal(struct memory *code, uintptr_t pc, bool interrupted)
{
    static const char with_rax[] = "\x48\xc7\xc0\x0f\0\0\0\x0f\x05"; /* mov $15, %rax; syscall */
    static const char with_eax[] = "\xb8\x0f\0\0\0\x0f\x05";
    return CODE_IS(code, pc, with_rax) || CODE_IS(code, pc, with_eax) ||
           (interrupted && (CODE_IS(code, pc - 7, with_rax) || CODE_IS(code, pc - 5, with_eax)));
}

bool code_starts_thread(struct memory *code, uintptr_t pc)
{
    return CODE_IS(code, pc - 6, "\x31\xed\x5f\x41\xff\xd1"); /* xor %ebp, %ebp; pop; call *%r9 */
}

bool code_is_uretprobe_trampoline(struct memory *code, uintptr_t pc)
{
    /* int3, or since Linux 6.11: push %rax; push %rcx; push %r11; mov $335, %rax; syscall */
    return CODE_IS(code, pc, "\xcc") ||
           CODE_IS(code, pc, "\x50\x51\x41\x53\x48\xc7\xc0\x4f\x01\0\0\x0f\x05");
}
