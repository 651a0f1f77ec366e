#include "symbol/symbolizer.h"

#include <errno.h>

#include "symbol/demangle.h"
#include "symbol/elf_symbols.h"
#include "symbol/locate.h"

struct job {
    struct arena *answers;
    const struct symbol_source *source;
    struct queries queries;
    struct cxx_runtime runtime;
    enum symbol_outcome outcome;
};

static int symbolize(struct arena *scratch, void *context, struct error *error)
{
    (void)error;
    struct job *job = context;
    job->answers->on_exhaustion = scratch->on_exhaustion;
    struct located_file module = {0};
    job->outcome = locate_module(scratch, job->source, &module);
    struct located_file debug = locate_debug_file(scratch, job->source, &module.elf);
    if (debug.path)
        job->outcome = SYMBOLS_READ;
    struct elf_symbol *symbols = elf_symbols_find(scratch, &module.elf, &debug.elf, job->queries);
    for (size_t i = 0; i < job->queries.count; i++) {
        if (!symbols[i].name)
            continue;
        struct source_frame *frame = ARENA_NEW(job->answers, struct source_frame, 1);
        frame->system_name =
            arena_copy(job->answers, symbols[i].name, strcspn(symbols[i].name, "@"));
        frame->name =
            arena_printf(job->answers, "%s%s", demangle(scratch, &job->runtime, frame->system_name),
                         symbols[i].is_stub ? "@plt" : "");
        job->queries.items[i].frames = frame;
        job->queries.items[i].frame_count = 1;
    }
    return 0;
}

enum symbol_outcome symbolize_module(struct arena *arena, const struct symbol_source *source,
                                     const struct symbol_options *options,
                                     struct symbol_query *queries, size_t count)
{
    int saved_errno = errno;
    jmp_buf *on_exhaustion = arena->on_exhaustion;
    struct job job = {.answers = arena,
                      .source = source,
                      .queries = {queries, count},
                      .runtime = {.may_load = options->may_load_demangler},
                      .outcome = SYMBOLS_FILE_MISSING};
    struct error error;
    for (size_t i = 0; i < count; i++)
        queries[i] = (struct symbol_query){.address = queries[i].address};
    arena_run(symbolize, &job, &error);
    arena->on_exhaustion = on_exhaustion;
    cxx_runtime_release(&job.runtime);
    errno = saved_errno;
    return job.outcome;
}
