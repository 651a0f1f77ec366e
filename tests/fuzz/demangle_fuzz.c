/* The input is a symbol for the Rust and C++ demanglers, and a signature as a C++ runtime prints.
 */
#include "symbol/demangle/demangle.h"

#include <assert.h>

#include "symbol/demangle/cxx_name.h"
#include "symbol/demangle/cxx_plain.h"
#include "symbol/demangle/rust_name.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct arena arena = {0};
    size = strnlen((const char *)data, size);
    char *symbol = memcpy(ARENA_NEW(&arena, char, size + 1), data, size);

    /* Directly too: demangle works on a copy, whose end the sanitizer does not know. */
    rust_v0_append(&(struct buffer){.arena = &arena}, symbol);
    rust_legacy_append(&(struct buffer){.arena = &arena}, symbol);
    cxx_plain_append(&(struct buffer){.arena = &arena}, symbol);

    struct buffer shortened = {.arena = &arena};
    cxx_name_append(&shortened, symbol);
    assert(shortened.size <= size);

    struct cxx_runtime runtime = {.avoids_loader = true};
    struct demangler demangler = {.arena = &arena, .runtime = &runtime};
    const char *name = demangle(&demangler, symbol);
    assert((*name != '\0') == (size > 0));
    assert(strstr(symbol, "_Z") || strstr(symbol, "_R") ||
           strncmp(name, symbol, strlen(name)) == 0);
    arena_release(&arena);
    return 0;
}
