#include "symbol/unicode.h"

#include "base/utf8.h"

enum { LAST_CODE_POINT = 0x10ffff };

bool unicode_append(struct buffer *output, uint64_t code_point)
{
    bool is_surrogate = code_point >= 0xd800 && code_point <= 0xdfff;
    bool is_control = code_point < ' ' || (code_point >= 0x7f && code_point < 0xa0);
    if (is_control || is_surrogate || code_point > LAST_CODE_POINT)
        return false;
    char bytes[UTF8_LONGEST];
    buffer_append(output, bytes, utf8_encode((uint32_t)code_point, bytes));
    return true;
}

/* The parameters of RFC 3492. */
enum { BASE = 36, T_MIN = 1, T_MAX = 26, SKEW = 38, DAMP = 700, FIRST_BIAS = 72 };

static bool read_delta(struct cursor *input, uint64_t bias, uint64_t *delta)
{
    *delta = 0;
    for (uint64_t weight = 1, k = BASE; weight <= UINT32_MAX; k += BASE) {
        unsigned c = cursor_u8(input);
        if (c - 'a' >= 26 && c - '0' >= 10)
            return false;
        uint64_t digit = c >= 'a' ? c - 'a' : c - '0' + 26;
        uint64_t threshold = k <= bias ? T_MIN : min_u64(k - bias, T_MAX);
        *delta += digit * weight;
        if (digit < threshold)
            return true;
        weight *= BASE - threshold;
    }
    return false;
}

static uint64_t next_bias(uint64_t delta, size_t count, bool is_first)
{
    uint64_t k = 0;
    delta /= is_first ? DAMP : 2;
    for (delta += delta / count; delta > (BASE - T_MIN) * T_MAX / 2; k += BASE)
        delta /= BASE - T_MIN;
    return k + (BASE - T_MIN + 1) * delta / (delta + SKEW);
}

bool unicode_append_punycode(struct buffer *output, struct bytes encoded)
{
    uint32_t text[256];
    if (encoded.size > COUNT_OF(text))
        return false;
    struct cursor input = cursor_over(encoded.data, encoded.size);
    const uint8_t *delimiter = memrchr(encoded.data, '_', encoded.size);
    size_t count = 0;
    if (delimiter) {
        while (encoded.data + count < delimiter)
            text[count++] = cursor_u8(&input);
        cursor_u8(&input);
    }

    size_t plain_count = count;
    for (uint64_t code_point = 0x80, place = 0, bias = FIRST_BIAS; input.left > 0; place++) {
        uint64_t delta;
        if (!read_delta(&input, bias, &delta))
            return false;
        count++;
        bias = next_bias(delta, count, count == plain_count + 1);
        code_point += (place + delta) / count;
        place = (place + delta) % count;
        if (code_point > LAST_CODE_POINT)
            return false;
        memmove(text + place + 1, text + place, (count - 1 - place) * sizeof *text);
        text[place] = (uint32_t)code_point;
    }
    for (size_t i = 0; i < count; i++)
        if (!unicode_append(output, text[i]))
            return false;
    return true;
}
