#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

int fail(struct error *error, int code, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
    return code;
}

int fail_errno(struct error *error, int code, const char *format, ...)
{
    enum { ROOM_FOR_DESCRIPTION = 64 };
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->message, sizeof error->message - ROOM_FOR_DESCRIPTION, format, arguments);
    va_end(arguments);
    size_t length = strlen(error->message);
    snprintf(error->message + length, sizeof error->message - length, ": %s", strerror(-code));
    return code;
}
