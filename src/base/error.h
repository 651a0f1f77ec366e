/* The one error convention: return a negative errno, and leave a sentence that names the cause.
 * Not for hooks or signal handlers, which count their failures instead. */
#ifndef BASE_ERROR_H
#define BASE_ERROR_H

#include "base/compiler.h"

struct error {
    char message[512];
};

/* Both return `code`, which is a negative errno. The second appends ": " and its description. */
PRINTF_LIKE(3, 4) int fail(struct error *error, int code, const char *format, ...);
PRINTF_LIKE(3, 4) int fail_errno(struct error *error, int code, const char *format, ...);

#endif
