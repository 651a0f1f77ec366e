/* Finds what lies at an address in HotSpot's code cache.
 *
 * The cache never gives back memory that it has used, and its own tables are never freed, so plain
 * loads cannot fault; but a blob that is on no stack may be changing under them.
 * Safe in hooks and signal handlers. */
#ifndef RUNTIME_HOTSPOT_CODE_H
#define RUNTIME_HOTSPOT_CODE_H

#include "runtime/hotspot/layout.h"

enum code_kind { CODE_NONE, CODE_INTERPRETER, CODE_COMPILED, CODE_STUB };

struct java_code {
    enum code_kind kind;
    /* The rest is not set for the interpreter. */
    uintptr_t blob;
    uintptr_t size;
    struct address_range heap; /* the readable memory around it */
};

struct java_code hotspot_code_at(uintptr_t address);

READS_FOREIGN_FRAMES static inline int32_t load_trusted_int(uintptr_t address)
{
    return *(const volatile int32_t *)address;
}

/* A field of a blob that holds an offset or a size. */
static inline uintptr_t blob_offset(const struct java_code *code, uintptr_t field)
{
    return (uintptr_t)(intptr_t)load_trusted_int(code->blob + field);
}

static inline uintptr_t blob_word(const struct java_code *code, uintptr_t field)
{
    return load_trusted_word(code->blob + field);
}

#endif
