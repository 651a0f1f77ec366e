/* Asks about addresses in a module's files, and checks what every caller relies on. */
#ifndef FUZZ_SYMBOL_ANSWERS_H
#define FUZZ_SYMBOL_ANSWERS_H

#include <assert.h>

#include "symbol/module.h"

/* The seeds are linked so that their code, and the PLT before it, lie here. */
enum { CODE_START = 0x1000, CODE_SIZE = 0x600 };

static inline void check_answer(const struct symbol_query *query)
{
    for (uint32_t i = 0; i < query->frame_count; i++) {
        const struct source_frame *frame = &query->frames[i];
        assert(frame->name || i == query->frame_count - 1);
        assert(!frame->name == !frame->system_name);
        assert(!frame->name || (strlen(frame->name) > 0 && strlen(frame->system_name) > 0));
        assert(frame->file ? strlen(frame->file) > 0 : frame->line == 0);
    }
}

static inline void check_answers(struct arena *arena, const struct module_files *files)
{
    enum { STEP = 7, COUNT = CODE_SIZE / STEP };
    struct symbol_query queries[COUNT] = {0};
    for (size_t i = 1; i < COUNT; i++)
        queries[i].address = CODE_START + i * STEP;
    /* libstdc++'s demangler is not ours to fuzz. */
    struct cxx_runtime runtime = {.avoids_loader = true};
    struct demangler demangler = {.arena = arena, .runtime = &runtime};
    module_answer(arena, &demangler, files, (struct queries){queries, COUNT});
    for (size_t i = 0; i < COUNT; i++)
        check_answer(&queries[i]);
}

#endif
