/* From a symbol to the name that a person would look for. Not for hooks or signal handlers. */
#ifndef SYMBOL_DEMANGLE_H
#define SYMBOL_DEMANGLE_H

#include "base/buffer.h"
#include "base/index_map.h"
#include "symbol/demangle/cxx_runtime.h"

/* Start one with its first two members. */
struct demangler {
    struct arena *arena;
    struct cxx_runtime *runtime;
    struct index_map by_symbol;
    VECTOR(const char *) names;
    struct buffer scratch;
};

/* Whether it looks like a C++ or Rust symbol. */
bool is_mangled(const char *symbol);

/* Demangles C++ and Rust, and drops the suffix of a compiler's clone, such as ".isra.0". What
 * cannot be demangled stays as it is. The result is in the arena. */
const char *demangle(struct demangler *demangler, const char *symbol);

#endif
