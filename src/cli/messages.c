#include "cli/messages.h"

#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "base/sys.h"
#include "report/printable.h"

#define ERASE_LINE "\r\033[K"

static uint64_t progress_due_ns = UINT64_MAX;
static bool progress_is_shown;

static void erase_progress(void)
{
    if (progress_is_shown)
        fputs(ERASE_LINE, stderr);
    progress_is_shown = false;
}

/* A name from a profiled program must not be able to steer the terminal. */
static void print_safely(const char *before, const char *text, const char *after)
{
    struct arena arena = {0};
    fprintf(stderr, "%s%s%s", before, printable(&arena, text), after);
    arena_release(&arena);
}

void say(const char *format, ...)
{
    char line[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    erase_progress();
    print_safely("hookprof: ", line, "\n");
}

int give_up(const struct error *error, enum exit_status status)
{
    say("%s", error->message);
    return (int)status;
}

void progress_begin(void)
{
    enum { PATIENCE_NS = 500 * NS_PER_MS };
    progress_due_ns = isatty(STDERR_FILENO) ? sys_monotonic_ns() + PATIENCE_NS : UINT64_MAX;
}

void progress_show(const char *what, const char *path, size_t done, size_t total)
{
    if (sys_monotonic_ns() < progress_due_ns)
        return;
    char line[80];
    snprintf(line, sizeof line, "hookprof: %s %zu of %zu: %s", what, done + 1, total,
             path_last_part(path));
    print_safely(ERASE_LINE, line, "");
    progress_is_shown = true;
}

void progress_end(void)
{
    erase_progress();
    progress_due_ns = UINT64_MAX;
}
