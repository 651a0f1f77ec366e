#include "symbol/demangle.h"

#include "symbol/cxx_name.h"

bool is_mangled(const char *symbol)
{
    return symbol[0] == '_' && (symbol[1] == 'Z' || symbol[1] == 'R');
}

static bool ends_with(const char *text, size_t length, const char *suffix)
{
    size_t suffix_length = strlen(suffix);
    return length > suffix_length &&
           memcmp(text + length - suffix_length, suffix, suffix_length) == 0;
}

/* The length of the last suffix that marks a copy or a part of a function; 0 if there is none.
 * Other dots stay: they are part of Go's names, and tell OpenMP's and coroutines' bodies apart. */
static size_t clone_suffix_length(const char *symbol, size_t length)
{
    static const char *const plain[] = {".cold", ".localalias", ".cfi"};
    static const char *const numbered[] = {
        ".cold.",     ".isra.",       ".constprop.", ".part.",        ".llvm.",
        ".lto_priv.", ".localalias.", ".__uniq.",    ".specialized.", ".__part."};
    size_t stem = length;
    while (stem > 0 && symbol[stem - 1] >= '0' && symbol[stem - 1] <= '9')
        stem--;
    const char *const *words = stem < length ? numbered : plain;
    size_t count = stem < length ? COUNT_OF(numbered) : COUNT_OF(plain);
    for (size_t i = 0; i < count; i++)
        if (ends_with(symbol, stem, words[i]))
            return length - stem + strlen(words[i]);
    return 0;
}

static bool demangle_cxx(struct buffer *output, struct cxx_runtime *runtime, const char *symbol)
{
    size_t length = strcspn(symbol, ".");
    const char *signature =
        cxx_runtime_demangle(runtime, arena_copy(output->arena, symbol, length));
    if (!signature)
        return false;
    cxx_name_append(output, signature);
    buffer_string(output, symbol + length);
    return true;
}

const char *demangle(struct arena *arena, struct cxx_runtime *runtime, const char *symbol)
{
    size_t length = strlen(symbol);
    for (size_t suffix; (suffix = clone_suffix_length(symbol, length)) > 0;)
        length -= suffix;
    const char *plain = arena_copy(arena, symbol, length);
    struct buffer output = {.arena = arena};
    bool demangled = is_mangled(plain) && plain[1] == 'Z' && demangle_cxx(&output, runtime, plain);
    return demangled && output.size > 0 ? output.data : plain;
}
