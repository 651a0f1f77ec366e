#include "symbol/demangle/cxx_plain.h"

struct reader {
    struct buffer *output;
    const char *next;
    const char *end;
    struct bytes last_identifier; /* the class, when a constructor follows */
};

static bool accept(struct reader *reader, const char *code)
{
    size_t length = strlen(code);
    bool matches =
        (size_t)(reader->end - reader->next) >= length && memcmp(reader->next, code, length) == 0;
    reader->next += matches ? length : 0;
    return matches;
}

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

/* A length and that many bytes. Empty if there is none. */
static struct bytes take_identifier(struct reader *reader)
{
    ptrdiff_t length = 0;
    while (is_digit(*reader->next) && length <= reader->end - reader->next)
        length = length * 10 + (*reader->next++ - '0');
    if (length > reader->end - reader->next)
        return (struct bytes){0};
    reader->next += length;
    return (struct bytes){(const uint8_t *)reader->next - length, (size_t)length};
}

static bool append_identifier(struct reader *reader)
{
    static const char anonymous[] = "_GLOBAL__N";
    struct bytes name = reader->last_identifier = take_identifier(reader);
    if (name.size >= strlen(anonymous) && memcmp(name.data, anonymous, strlen(anonymous)) == 0)
        buffer_string(reader->output, "(anonymous namespace)");
    else
        buffer_append(reader->output, name.data, name.size);
    return name.size > 0;
}

static bool append_constructor_or_destructor(struct reader *reader)
{
    if (reader->last_identifier.size == 0 || !is_digit(reader->next[1]))
        return false;
    buffer_string(reader->output, *reader->next == 'D' ? "~" : "");
    buffer_append(reader->output, reader->last_identifier.data, reader->last_identifier.size);
    reader->next += 2;
    return true;
}

/* Those that profiles often show. */
static bool append_operator(struct reader *reader)
{
    static const struct {
        char code[3];
        char text[10];
    } operators[] = {{"nw", " new"}, {"na", " new[]"}, {"dl", " delete"}, {"da", " delete[]"},
                     {"cl", "()"},   {"ix", "[]"},     {"aS", "="},       {"pL", "+="},
                     {"pl", "+"},    {"ls", "<<"},     {"rs", ">>"},      {"eq", "=="},
                     {"ne", "!="},   {"lt", "<"},      {"pp", "++"}};
    for (size_t i = 0; i < COUNT_OF(operators); i++) {
        if (accept(reader, operators[i].code)) {
            buffer_string(reader->output, "operator");
            buffer_string(reader->output, operators[i].text);
            return true;
        }
    }
    return false;
}

static bool append_part(struct reader *reader)
{
    accept(reader, "L"); /* internal linkage */
    char first = *reader->next;
    bool understood = is_digit(first)                ? append_identifier(reader)
                      : first == 'C' || first == 'D' ? append_constructor_or_destructor(reader)
                                                     : append_operator(reader);
    while (understood && accept(reader, "B")) /* an ABI tag */
        understood = take_identifier(reader).size > 0;
    return understood && *reader->next != 'I';
}

bool cxx_plain_append(struct buffer *output, const char *symbol)
{
    struct reader reader = {.output = output, .next = symbol, .end = symbol + strlen(symbol)};
    if (!accept(&reader, "_Z"))
        return false;
    bool is_nested = accept(&reader, "N");
    if (is_nested)
        reader.next += strspn(reader.next, "rVKRO"); /* a member function's qualifiers */
    if (accept(&reader, "St"))
        buffer_string(output, "std::");
    while (append_part(&reader)) {
        if (!is_nested || accept(&reader, "E"))
            return true;
        buffer_string(output, "::");
    }
    return false;
}
