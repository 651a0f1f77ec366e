/* Every module that this process has loaded, each under one id for the life of the process.
 *
 * A module is known by its file, not its address: an unloaded plugin keeps its id, its successor
 * at the same address gets another, and loading it again adds nothing. A recording takes a copy of
 * a module's facts when a stack first refers to it. Safe in hooks and signal handlers. */
#ifndef RECORDING_MODULES_H
#define RECORDING_MODULES_H

#include "recording/recording.h"

/* Called outside any hook before the first registration. Returns 0 or -ENOMEM. */
int modules_init(void);

/* `facts` is zeroed where it is not filled in. MODULE_NONE if the table is full. */
module_id module_register(const char *path, const struct module_facts *facts);

/* Makes sure that the recording knows the module. False if there is no room. */
bool recording_add_module(struct recording *recording, module_id id);

#endif
