/* A legacy symbol is a C++ nested name whose last part is a hash, with escapes for punctuation. */
#include <stdlib.h>

#include "symbol/demangle/rust_name.h"
#include "symbol/unicode.h"

#define HEX_DIGITS "0123456789abcdef"

/* `code` is what stands between two dollar signs. */
static bool append_escape(struct buffer *output, const char *code, size_t length)
{
    static const struct {
        char code[3];
        uint8_t character;
    } escapes[] = {{"SP", '@'}, {"BP", '*'}, {"RF", '&'}, {"LT", '<'},
                   {"GT", '>'}, {"LP", '('}, {"RP", ')'}, {"C", ','}};
    for (size_t i = 0; i < COUNT_OF(escapes); i++)
        if (strlen(escapes[i].code) == length && memcmp(escapes[i].code, code, length) == 0)
            return unicode_append(output, escapes[i].character);
    return *code == 'u' && length <= 7 && strspn(code + 1, HEX_DIGITS) == length - 1 &&
           unicode_append(output, strtoul(code + 1, NULL, 16));
}

static bool append_part(struct buffer *output, const char *text, const char *end)
{
    if (text[0] == '_' && text[1] == '$')
        text++;
    while (text < end) {
        if (*text == '$') {
            const char *closing = memchr(text + 1, '$', (size_t)(end - text - 1));
            if (!closing || !append_escape(output, text + 1, (size_t)(closing - text - 1)))
                return false;
            text = closing + 1;
        } else if (end - text >= 2 && text[0] == '.' && text[1] == '.') {
            buffer_string(output, "::");
            text += 2;
        } else {
            buffer_byte(output, (uint8_t)*text++);
        }
    }
    return true;
}

/* Where "17h", sixteen digits and "E" end the symbol or precede its suffix; or NULL. */
static const char *find_hash(const char *symbol)
{
    enum { DIGITS = 16 };
    for (const char *hash = symbol; (hash = strstr(hash, "17h")); hash++) {
        const char *digits = hash + strlen("17h");
        if (strspn(digits, HEX_DIGITS) == DIGITS && digits[DIGITS] == 'E' &&
            strchr(".", digits[DIGITS + 1]))
            return hash;
    }
    return NULL;
}

bool rust_legacy_append(struct buffer *output, const char *symbol)
{
    if (strncmp(symbol, "_ZN", strlen("_ZN")) != 0)
        return false;
    const char *first = symbol + strlen("_ZN");
    const char *hash = find_hash(first);
    if (!hash || hash == first)
        return false;
    for (const char *next = first; next < hash;) {
        buffer_string(output, next == first ? "" : "::");
        ptrdiff_t length = 0;
        while (*next >= '0' && *next <= '9' && length <= hash - next)
            length = length * 10 + (*next++ - '0');
        if (length == 0 || length > hash - next || !append_part(output, next, next + length))
            return false;
        next += length;
    }
    return true;
}
