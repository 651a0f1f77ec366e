#include "symbol/demangle/rust_v0_reader.h"

#include <inttypes.h>

#include "symbol/unicode.h"

static bool may_print(struct v0_reader *reader, size_t size)
{
    if (!budget_spend(&reader->budget, size))
        cursor_fail(&reader->input);
    return reader->output && !reader->input.failed;
}

static void print_bytes(struct v0_reader *reader, const void *text, size_t size)
{
    if (may_print(reader, size))
        buffer_append(reader->output, text, size);
}

void v0_print(struct v0_reader *reader, const char *text)
{
    print_bytes(reader, text, strlen(text));
}

void v0_print_number(struct v0_reader *reader, uint64_t number)
{
    if (may_print(reader, sizeof number))
        buffer_printf(reader->output, "%" PRIu64, number);
}

void v0_print_identifier(struct v0_reader *reader, struct v0_identifier identifier)
{
    if (!identifier.is_punycode)
        print_bytes(reader, identifier.text.data, identifier.text.size);
    else if (may_print(reader, identifier.text.size) &&
             !unicode_append_punycode(reader->output, identifier.text))
        cursor_fail(&reader->input);
}

/* Index 1 is the lifetime that was bound last, and 0 an erased one. */
void v0_print_lifetime(struct v0_reader *reader, uint64_t index)
{
    if (index > reader->bound_lifetimes)
        cursor_fail(&reader->input);
    uint64_t order = reader->bound_lifetimes - index;
    bool has_letter = index > 0 && order < 26;
    v0_print(reader, (char[]){'\'', (char)(has_letter ? 'a' + order : '_'), '\0'});
    if (index > 0 && !has_letter)
        v0_print_number(reader, order);
}

bool v0_accept(struct v0_reader *reader, char tag)
{
    return reader->input.left > 0 && *reader->input.next == (uint8_t)tag &&
           cursor_take(&reader->input, 1);
}

uint64_t v0_base62(struct v0_reader *reader)
{
    if (v0_accept(reader, '_'))
        return 0;
    uint64_t number = 0;
    while (!v0_accept(reader, '_')) {
        unsigned c = cursor_u8(&reader->input);
        unsigned digit = c - '0' < 10   ? c - '0'
                         : c - 'a' < 26 ? c - 'a' + 10
                         : c - 'A' < 26 ? c - 'A' + 36
                                        : 62;
        if (digit == 62 || __builtin_mul_overflow(number, 62, &number) ||
            __builtin_add_overflow(number, digit, &number)) {
            cursor_fail(&reader->input);
            return 0;
        }
    }
    return number + 1;
}

uint64_t v0_optional_base62(struct v0_reader *reader, char tag)
{
    return v0_accept(reader, tag) ? v0_base62(reader) + 1 : 0;
}

struct v0_identifier v0_identifier(struct v0_reader *reader)
{
    struct cursor *input = &reader->input;
    bool is_punycode = v0_accept(reader, 'u');
    uint64_t length = cursor_u8(input) - (uint64_t)'0';
    if (length > 9)
        cursor_fail(input);
    while (length > 0 && length < input->left && *input->next >= '0' && *input->next <= '9')
        length = length * 10 + (cursor_u8(input) - (uint64_t)'0');
    v0_accept(reader, '_');
    const uint8_t *text = cursor_take(input, length);
    return (struct v0_identifier){{text, input->failed ? 0 : length}, is_punycode};
}

static struct bytes hex_digits(struct v0_reader *reader)
{
    const uint8_t *start = reader->input.next;
    size_t count = 0;
    for (; !v0_accept(reader, '_'); count++) {
        unsigned c = cursor_u8(&reader->input);
        if (c - '0' >= 10 && c - 'a' >= 6) {
            cursor_fail(&reader->input);
            return (struct bytes){0};
        }
    }
    return (struct bytes){start, count};
}

static uint64_t hex_value(const uint8_t *digits, size_t count)
{
    uint64_t value = 0;
    for (size_t i = 0; i < count; i++)
        value = value << 4 | (uint64_t)(digits[i] <= '9' ? digits[i] - '0' : digits[i] - 'a' + 10);
    return value;
}

static void print_character(struct v0_reader *reader, uint64_t character, char quote)
{
    if (!may_print(reader, sizeof character))
        return;
    if (character == (uint64_t)quote || character == '\\')
        buffer_byte(reader->output, '\\');
    if (character == '\n')
        buffer_string(reader->output, "\\n");
    else if (!unicode_append(reader->output, character))
        buffer_printf(reader->output, "\\u{%" PRIx64 "}", character);
}

static void print_string(struct v0_reader *reader, struct bytes digits)
{
    v0_print(reader, "\"");
    for (size_t i = 0; i + 2 <= digits.size; i += 2) {
        uint8_t byte = (uint8_t)hex_value(digits.data + i, 2);
        if (byte < 0x80)
            print_character(reader, byte, '"');
        else
            print_bytes(reader, &byte, 1);
    }
    v0_print(reader, "\"");
}

void v0_print_literal(struct v0_reader *reader, uint8_t type)
{
    v0_print(reader, v0_accept(reader, 'n') ? "-" : "");
    struct bytes digits = hex_digits(reader);
    uint64_t value = hex_value(digits.data, digits.size);
    if (!budget_spend(&reader->budget, digits.size)) {
        cursor_fail(&reader->input);
    } else if (type == 'e') {
        print_string(reader, digits);
    } else if (type == 'b') {
        v0_print(reader, value ? "true" : "false");
    } else if (type == 'c') {
        v0_print(reader, "'");
        print_character(reader, value, '\'');
        v0_print(reader, "'");
    } else if (digits.size > 2 * sizeof value) {
        v0_print(reader, "0x");
        print_bytes(reader, digits.data, digits.size);
    } else {
        v0_print_number(reader, value);
    }
}
