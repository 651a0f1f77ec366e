/* Cuts a demangled C++ signature down to the function's name.
 * Not for hooks or signal handlers. */
#ifndef SYMBOL_CXX_NAME_H
#define SYMBOL_CXX_NAME_H

#include "base/buffer.h"

/* Appends `signature` without return type, argument lists, qualifiers and ABI tags. Template
 * arguments stay. Text that is not understood is appended whole. */
void cxx_name_append(struct buffer *output, const char *signature);

#endif
