/* Starting a program with the agent preloaded, and with all else as the command found it. */
#ifndef CLI_LAUNCH_LAUNCH_H
#define CLI_LAUNCH_LAUNCH_H

#include "cli/launch/executable.h"
#include "cli/launch/relay.h"
#include "cli/outputs.h"

/* Our own environment, with the agent and its command string. */
int launch_environment(struct arena *arena, const struct executable *executable,
                       const char *command_text, char ***environment, struct error *error);

/* Returns the child's pid once it runs the program, or a negative errno. */
pid_t launch(struct arena *arena, const char *path, char *const *words, char *const *environment,
             const struct relay *relay, struct error *error);

/* Closes our copies of what the program inherited, but for standard error and the outputs, so that
 * the other end of a pipe sees when the program closes it. */
void launch_let_go_of_descriptors(const struct outputs *outputs);

#endif
