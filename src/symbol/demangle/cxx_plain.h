/* Demangles the C++ names that have no template arguments, which are most. It is many times faster
 * than __cxa_demangle, and needs no C++ runtime. Not for hooks or signal handlers. */
#ifndef SYMBOL_CXX_PLAIN_H
#define SYMBOL_CXX_PLAIN_H

#include "base/buffer.h"

/* Appends the name as cxx_name_append would; the argument types after it are not read. Returns
 * false for a symbol of any other kind, and may then have appended some. */
bool cxx_plain_append(struct buffer *output, const char *symbol);

#endif
