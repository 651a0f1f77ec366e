#include "symbol/symbolizer.h"

#include <errno.h>

#include "symbol/dwarf/dwarf.h"
#include "symbol/locate.h"
#include "symbol/module.h"

struct job {
    struct arena *answers;
    const struct symbol_source *source;
    struct queries queries;
    bool lines;
    struct cxx_runtime runtime;
    enum symbol_outcome outcome;
};

static struct module_files find_files(struct arena *scratch, struct job *job)
{
    struct locator locator = {scratch, job->source, .in_host = !job->runtime.may_load,
                              .avoids_loader = job->runtime.avoids_loader};
    struct located_file own = {0};
    struct located_file debug = {0};
    job->outcome = locate_module(&locator, &own);
    bool has_symbols = elf_section_of_type(&own.elf, SHT_SYMTAB).sh_size > 0;
    if (!has_symbols || (job->lines && !dwarf_is_present(&own.elf)))
        debug = locate_debug_file(&locator, &own.elf);
    if (debug.path)
        job->outcome = SYMBOLS_READ;

    struct module_files files = {.own = own.elf, .debug = debug.elf};
    const struct located_file *dwarf = dwarf_is_present(&own.elf) ? &own : &debug;
    if (job->lines && dwarf_is_present(&dwarf->elf)) {
        files.dwarf = dwarf->elf;
        files.shared_dwarf = locate_shared_debug_file(&locator, dwarf).elf;
    }
    return files;
}

static bool is_stale(const struct elf_file *file)
{
    return file->copy && file->copy->is_stale;
}

/* Files and tables are held in an arena of their own, so that one module's are gone before the
 * next one's are read. */
static int symbolize(struct arena *scratch, void *context, struct error *error)
{
    (void)error;
    struct job *job = context;
    /* Leaving for the caller's arena_run would leak the scratch arena and the C++ runtime. */
    job->answers->on_exhaustion = scratch->on_exhaustion;
    struct module_files files = find_files(scratch, job);
    struct demangler demangler = {.arena = scratch, .runtime = &job->runtime};
    module_answer(job->answers, &demangler, &files, job->queries);
    /* A table with a hole in it could give wrong answers. */
    if (is_stale(&files.own) || is_stale(&files.debug) || is_stale(&files.shared_dwarf)) {
        queries_forget_answers(job->queries);
        job->outcome = SYMBOLS_FILE_REPLACED;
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
                      .lines = options->lines,
                      .runtime = {.may_load = options->may_load_demangler,
                                  .avoids_loader = options->avoids_loader,
                                  .demangle = options->cxx_demangler}};
    queries_forget_answers(job.queries);
    struct error error;
    int result = arena_run(symbolize, &job, &error);
    /* Names take far less memory than lines do. */
    if (result == -ENOMEM && job.lines) {
        job.lines = false;
        result = arena_run(symbolize, &job, &error);
    }
    arena->on_exhaustion = on_exhaustion;
    cxx_runtime_release(&job.runtime);
    errno = saved_errno;
    return result == 0 ? job.outcome : SYMBOLS_FILE_MISSING;
}
