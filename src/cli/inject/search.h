/* Looks for a thread at a safe point until patience runs out, and sends it on an errand.
 * For the command only, on a thread that blocks SIGCHLD and ends afterwards. */
#ifndef CLI_INJECT_SEARCH_H
#define CLI_INJECT_SEARCH_H

#include "cli/inject/errand.h"

/* Returns 0 or a negative errno, as listed in inject.h. */
int search_and_run(const struct inject_target *target, struct errand *errand, struct error *error);

#endif
