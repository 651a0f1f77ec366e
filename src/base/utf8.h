/* Writes UTF-8. Safe anywhere. */
#ifndef BASE_UTF8_H
#define BASE_UTF8_H

#include "base/compiler.h"

enum { UTF8_LONGEST = 4 };

/* Returns how many bytes it wrote. It does not check that the number is a character. */
static inline size_t utf8_encode(uint32_t code_point, char *bytes)
{
    static const uint8_t first_bits[UTF8_LONGEST] = {0, 0xc0, 0xe0, 0xf0};
    size_t more = (size_t)(code_point >= 0x80) + (code_point >= 0x800) + (code_point >= 0x10000);
    for (size_t i = more; i > 0; i--, code_point >>= 6)
        bytes[i] = (char)(0x80 | (code_point & 0x3f));
    bytes[0] = (char)(first_bits[more] | code_point);
    return more + 1;
}

#endif
