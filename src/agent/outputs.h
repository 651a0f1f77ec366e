/* The files that a command names: made absolute, checked, and given their process's own name.
 * Not for hooks or signal handlers. */
#ifndef AGENT_OUTPUTS_H
#define AGENT_OUTPUTS_H

#include "agent/session.h"
#include "base/arena.h"

/* Makes the paths absolute, settles the format, and fails for what could not be written. */
int outputs_settle(struct arena *arena, struct command *command, const struct origin *origin,
                   struct error *error);

/* Fills in what the options of a dump leave open from those of the start. */
void outputs_inherit(struct command *dump, const struct command *start);

#endif
