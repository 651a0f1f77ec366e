/* The work is done on the signature's shape: a copy in which brackets and spaces that are part of
 * a name, as in "operator<" and "(anonymous namespace)", are blanked out. The name is then found
 * from the right, so that a return type, which may hold any expression, is never parsed. */
#include "symbol/demangle/cxx_name.h"

enum { PLAIN = '_', ABI_TAG = '\1', QUALIFIER = '\2' };

static bool is_word_character(char c)
{
    return c == '_' || c == '$' || (c >= '0' && c <= '9') ||
           ((c | 0x20) >= 'a' && (c | 0x20) <= 'z') || (c & 0x80);
}

/* The length of `prefix` if `text` starts with it, else 0. */
static size_t match(const char *text, const char *prefix)
{
    size_t length = 0;
    while (prefix[length] && text[length] == prefix[length])
        length++;
    return prefix[length] ? 0 : length;
}

static size_t match_any(const char *text, const char *const *prefixes)
{
    size_t length = 0;
    for (; *prefixes && length == 0; prefixes++)
        length = match(text, *prefixes);
    return length;
}

/* " new[]", " delete" or the type of a conversion: all up to the argument list. */
static size_t worded_operator_length(const char *text)
{
    size_t length = 0;
    for (int depth = 0; text[length]; length++) {
        char c = text[length];
        bool opens_arguments =
            c == '(' && text[length - 1] != ' ' && !match(text + length - 2, "*)(");
        if (depth == 0 && (opens_arguments || strchr(">),", c)))
            break;
        depth += (c == '<' || c == '(') - (c == '>' || c == ')');
    }
    return length;
}

/* The length of what follows the word "operator" in an operator's name. */
static size_t operator_length(const char *text)
{
    static const char *const symbols[] = {"()", "[]", "<=>", "<<=",   ">>=", "->*", "->",
                                          "<<", ">>", "<=",  ">=",    "<",   ">",   "&&",
                                          "&",  "*",  ",",   "\"\" ", NULL};
    if (*text == ' ')
        return worded_operator_length(text);
    size_t length = match_any(text, symbols);
    /* libc++abi prints operator< with template arguments as "operator<<int>". */
    if (match(text, "<<") && is_word_character(text[2]))
        return 1;
    return length + (length > 0 && match(text + length, " <"));
}

/* The length of the qualifiers of a member function, as in " const &". */
static size_t qualifiers_length(const char *text)
{
    static const char *const words[] = {" const", " volatile", " restrict", " &&", " &", NULL};
    size_t length = 0;
    for (size_t word; (word = match_any(text + length, words)) > 0;)
        length += word;
    return length;
}

static void blank_names(const char *text, char *shape)
{
    /* Only these characters can start something to blank. */
    for (size_t i = 0; text[i += strcspn(text + i, "(o[ ")];) {
        const char *rest = text + i;
        size_t length = match(rest, "(anonymous namespace)");
        char blank = PLAIN;
        if (match(rest, "operator") && (i == 0 || !is_word_character(rest[-1]))) {
            length = strlen("operator") + operator_length(rest + strlen("operator"));
        } else if (match(rest, "[abi:")) {
            length = strcspn(rest, "]");
            length += rest[length] != '\0';
            blank = ABI_TAG;
        } else if (i > 0 && shape[i - 1] == ')' && *rest == ' ') {
            length = qualifiers_length(rest);
            /* Otherwise they belong to a return type: "decltype (x) const f()". */
            blank = strchr(":)", rest[length]) ? QUALIFIER : ' ';
        }
        if (length > 0)
            memset(shape + i, blank, length);
        i += length > 0 ? length : 1;
    }
}

/* Where the group that `shape[end - 1]` closes is opened; 0 if nowhere. */
static size_t group_start(const char *shape, size_t end, char open, char close)
{
    for (size_t depth = 0; end-- > 0;) {
        depth += shape[end] == close;
        if (shape[end] == open && --depth == 0)
            return end;
    }
    return 0;
}

/* Where the argument list opens; 0 if there is none. A returned pointer to a function or an array
 * is written around the name, as in "void (*f(int))(char)" and "int (&f(int)) [2]". */
static size_t name_end(const char *shape, size_t end)
{
    for (;;) {
        while (end > 0 && shape[end - 1] == QUALIFIER)
            end--;
        if (end == 0 || (shape[end - 1] != ')' && shape[end - 1] != ']'))
            return 0;
        bool is_array = shape[end - 1] == ']';
        end = is_array ? group_start(shape, end, '[', ']') : group_start(shape, end, '(', ')');
        while (is_array && end > 0 && shape[end - 1] == ' ')
            end--;
        if (end > 0 && shape[end - 1] == ')')
            end--;
        else if (!is_array)
            return end;
    }
}

static size_t name_start(const char *shape, size_t end)
{
    size_t depth = 0;
    while (end > 0) {
        char c = shape[end - 1];
        if (depth == 0 && strchr(" (*&<", c))
            break;
        if (c == ')' || c == '}') {
            end = group_start(shape, end, c == ')' ? '(' : '{', c);
            continue;
        }
        /* After a parenthesis it is a comparison: "(1)<(2)". */
        bool compares = c == '<' && end > 1 && shape[end - 2] == ')';
        if (c == '>')
            depth++;
        else if (c == '<' && !compares)
            depth--;
        end--;
    }
    return end;
}

/* Also leaves out the arguments of enclosing functions: "f(int) const::{lambda()#1}". */
static void append_name(struct buffer *output, const char *text, const char *shape, size_t length)
{
    long nesting = 0;
    long parentheses = 0;
    size_t run = 0; /* where the text that is yet to be appended starts */
    for (size_t i = 0; i < length; i++) {
        char c = shape[i];
        if (parentheses == 0)
            nesting += (c == '<' || c == '{') - (c == '>' || c == '}');
        parentheses += c == '(';
        bool in_arguments = nesting == 0 && (parentheses > 0 || c == QUALIFIER);
        parentheses -= c == ')';
        if (in_arguments || c == ABI_TAG) {
            buffer_append(output, text + run, i - run);
            run = i + 1;
        }
    }
    buffer_append(output, text + run, length - run);
}

void cxx_name_append(struct buffer *output, const char *signature)
{
    static const char *const roles[] = {"non-virtual thunk to ",      "virtual thunk to ",
                                        "covariant return thunk to ", "transaction clone for ",
                                        "non-transaction clone for ", NULL};
    size_t role = match_any(signature, roles);
    buffer_append(output, signature, role);
    signature += role;

    char *shape = arena_string(output->arena, signature);
    blank_names(signature, shape);
    size_t end = name_end(shape, strlen(shape));
    size_t start = name_start(shape, end);
    if (start < end)
        append_name(output, signature + start, shape + start, end - start);
    else
        buffer_string(output, signature);
}
