/* Finding the agent, and wording the command string that it is started with. */
#ifndef CLI_AGENT_SETUP_H
#define CLI_AGENT_SETUP_H

#include "cli/outputs.h"

/* "glibc" or "musl": what the command, and so its own agent, was built for. */
extern const char own_libc[];

/* Looks beside the command and in ../lib. The agent for the other libc is libhookprof-LIBC.so. */
int agent_find(struct arena *arena, const char *libc, const char **path, struct error *error);

/* The user's string, plus what makes the agent record for `outputs` and hand over to `collector`.
 * Fails if the string asks for a view that its events do not give. */
int agent_command(const struct arguments *arguments, const struct outputs *outputs,
                  const char *collector, const char **text, struct error *error);

#endif
