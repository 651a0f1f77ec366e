/* hookprof: an in-process sampling profiler for Linux.
 *
 *     profiler_start("nativemem,file=heap.html");
 *     ...
 *     profiler_stop();
 *
 * A command is a list of `name` and `name=value` items with commas between them; docs/commands.md
 * lists them. Functions that return int give 0 or a negative errno, and leave `errno` alone. */
#ifndef HOOKPROF_H
#define HOOKPROF_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Control. Any thread may call these; calls take turns. Not safe in a signal handler. */

/* Receives a reply, which is not NUL-terminated and may come in several pieces. */
typedef void (*profiler_writer)(void *context, const char *data, size_t size);

/* Begins a new profile; "start" is implied. Fails with -EBUSY if one is running. A failed start
 * changes nothing. */
int profiler_start(const char *command);

/* Stops, and writes file= if the start named one. The data stays until the next start. If the
 * file cannot be written, call again or use profiler_dump. */
int profiler_stop(void);

/* Writes a report, as in "file=live.html,view=live", while running or after stop. Without file=
 * it writes the start's file, or else to standard error. */
int profiler_dump(const char *options);

/* Runs any action: start, stop, resume, dump, status, metrics or version. The reply goes to
 * `write`, which may be NULL. The reply to a dump without file= is the report. */
int profiler_execute(const char *command, profiler_writer write, void *context);

/* Why this thread's last call failed, or "" if it did not. Valid until its next call. */
const char *profiler_last_error(void);

#ifdef __cplusplus
}
#endif

#endif
