/* What a borrowed thread is sent to do: load the agent if need be, and run a command in it.
 * For the command only. */
#ifndef CLI_INJECT_ERRAND_H
#define CLI_INJECT_ERRAND_H

#include "cli/inject/agent_file.h"
#include "cli/inject/inject.h"
#include "cli/inject/loan.h"

struct errand {
    const char *command;
    bool is_start;
    struct agent_file agent; /* set if the process has none */
    struct inject_outcome *outcome;
};

/* Returns 0 or a negative errno. The loan is still to be ended. */
int errand_run(const struct errand *errand, struct loan *loan, struct error *error);

#endif
