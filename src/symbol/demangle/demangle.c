#include "symbol/demangle/demangle.h"

#include "base/hash.h"
#include "symbol/demangle/cxx_name.h"
#include "symbol/demangle/cxx_plain.h"
#include "symbol/demangle/rust_name.h"

enum { LONGEST_NAME = 16 << 10 };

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
    if (!memchr(symbol, '.', length))
        return 0;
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

static bool append_by_runtime(struct buffer *output, struct cxx_runtime *runtime,
                              const char *symbol)
{
    enum { LONGEST_SIGNATURE = 256 << 10 };
    const char *signature = cxx_runtime_demangle(runtime, symbol);
    if (!signature || strnlen(signature, LONGEST_SIGNATURE) == LONGEST_SIGNATURE)
        return false;
    cxx_name_append(output, signature);
    return true;
}

static bool demangle_cxx(struct buffer *output, struct cxx_runtime *runtime, const char *symbol)
{
    const char *suffix = strchrnul(symbol, '.');
    if (*suffix)
        symbol = arena_copy(output->arena, symbol, (size_t)(suffix - symbol));
    if (!cxx_plain_append(output, symbol)) {
        output->size = 0;
        if (!append_by_runtime(output, runtime, symbol))
            return false;
    }
    buffer_string(output, suffix);
    return true;
}

/* gcc names a file's static initializer for the first symbol that the file defines. */
static size_t initializer_prefix_length(const char *symbol)
{
    static const char prefix[] = "_GLOBAL__sub_I_";
    return strncmp(symbol, prefix, strlen(prefix)) == 0 ? strlen(prefix) : 0;
}

static const char *readable_name(struct demangler *demangler, const char *symbol)
{
    size_t length = strlen(symbol);
    for (size_t suffix; (suffix = clone_suffix_length(symbol, length)) > 0;)
        length -= suffix;
    const char *plain = arena_copy(demangler->arena, symbol, length);
    size_t prefix = initializer_prefix_length(plain);
    const char *mangled = plain + prefix;
    if (!is_mangled(mangled))
        return plain;

    struct buffer *output = &demangler->scratch;
    output->arena = demangler->arena;
    output->size = 0;
    bool understood =
        mangled[1] == 'R' ? rust_v0_append(output, mangled) : rust_legacy_append(output, mangled);
    if (!understood && mangled[1] == 'Z') {
        output->size = 0;
        understood = demangle_cxx(output, demangler->runtime, mangled);
    }
    if (!understood || output->size == 0)
        return plain;
    bool is_cut = output->size > LONGEST_NAME;
    if (prefix > 0 || is_cut)
        return arena_printf(demangler->arena, "%.*s%.*s%s", (int)prefix, plain,
                            (int)min_u64(output->size, LONGEST_NAME), output->data,
                            is_cut ? "..." : "");
    return arena_copy(demangler->arena, output->data, output->size);
}

const char *demangle(struct demangler *demangler, const char *symbol)
{
    uint32_t new_index = (uint32_t)demangler->names.count;
    uint32_t index = index_map_intern(demangler->arena, &demangler->by_symbol,
                                      hash_string(0, symbol), new_index);
    if (index == new_index) {
        const char *name = readable_name(demangler, symbol);
        *VECTOR_PUSH(demangler->arena, &demangler->names) = name;
    }
    return demangler->names.items[index];
}
