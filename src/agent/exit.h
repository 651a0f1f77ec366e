/* Writes the profile when the process ends by exit, quick_exit or _exit.
 *
 * The caller may be a signal handler, a thread with little stack, or a child of vfork that still
 * shares the parent's memory. None of them is harmed. */
#ifndef AGENT_EXIT_H
#define AGENT_EXIT_H

#include "hook/hooks.h"

extern struct hook_family exit_hooks;

/* Once, as early as possible: handlers run in reverse, and what the host's free is no leak. */
void exit_follow(void);

/* Keeps standard error open for the report, even if the host's exit handlers close it. Only
 * for a report that goes there, since it makes exit call free, even in a signal handler. */
void exit_guard_stderr(void);

#endif
