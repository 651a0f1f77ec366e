/* Which function a slot leads to, found without calling the loader: a lookup through dlsym would
 * allocate, clear the host's dlerror, and answer for the wrong scope. Not for hooks or handlers. */
#ifndef HOOK_BINDING_H
#define HOOK_BINDING_H

#include "hook/objects.h"

enum binding {
    BINDING_FOUND,
    BINDING_LEAVE,     /* undefined, reaches a hook another way, or is the host's own data now */
    BINDING_AMBIGUOUS, /* not bound yet, and more than one definition could win */
};

/* `value` is what the slot holds, and is not a hook. */
enum binding binding_of(const struct object_list *list, const struct object *importer,
                        const struct slot *slot, uintptr_t value, uintptr_t *target);

#endif
