/* Seccomp filters, as in the kernel's headers, which musl-gcc lacks. */
#ifndef CALL_FILTER_H
#define CALL_FILTER_H

#include <stdint.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "fixture.h"

struct instruction {
    uint16_t code;
    uint8_t if_true, if_false;
    uint32_t operand;
};

enum { LOAD = 0x20, SUBTRACT = 0x14, IF_EQUAL = 0x15, IF_AT_LEAST = 0x35, RETURN = 0x06 };
enum { CALL_NUMBER = 0, ADDRESS_LOW = 8, FIRST_ARGUMENT_LOW = 16 };
enum { ALLOW = 0x7fff0000, ASK = 0x7fc00000, SKIP_AND_SUCCEED = 0x00050000 };
enum { WITH_LISTENER = 8 };

/* For the calling thread and those that it makes. Returns the listener, if there is one. */
static inline int filter_calls(const struct instruction *instructions, uint16_t count, int flags)
{
    enum { SET_FILTER = 1 };
    struct {
        uint16_t count;
        const struct instruction *instructions;
    } filter = {count, instructions};
    REQUIRE(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    int result = (int)syscall(SYS_seccomp, SET_FILTER, flags, &filter);
    REQUIRE(result >= 0);
    return result;
}

#endif
