/* The path of the file that is mapped at an address, from /proc.
 * For one thread at a time. Not for hooks or signal handlers. */
#ifndef HOOK_MAPPED_PATH_H
#define HOOK_MAPPED_PATH_H

#include <limits.h>

#include "base/compiler.h"

/* Leaves `path` alone if there is no such file. */
bool mapped_path_at(uintptr_t address, char path[PATH_MAX]);

#endif
