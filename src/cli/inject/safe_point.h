/* Whether a halted thread can call dlopen and the agent without meeting a lock that it holds, or
 * state that it has left half changed. For the command only. */
#ifndef CLI_INJECT_SAFE_POINT_H
#define CLI_INJECT_SAFE_POINT_H

#include "cli/inject/halt.h"

/* NULL at a safe point; otherwise what the thread is doing, to follow "the thread". */
const char *safe_point_objection(const struct survey *survey, const struct halt *halt);

/* Whether a sleeping thread is inside the loader, and so may hold its lock for any time. */
bool safe_point_blocks_loader(const struct survey *survey, const struct sighting *sighting);

#endif
