/* The ways in which Rust's symbols spell characters beyond ASCII.
 * Not for hooks or signal handlers. */
#ifndef SYMBOL_UNICODE_H
#define SYMBOL_UNICODE_H

#include "base/buffer.h"

/* Appends UTF-8. Returns false for a control character or a number that is no character. */
bool unicode_append(struct buffer *output, uint64_t code_point);

/* Decodes Punycode (RFC 3492) with '_' as its delimiter. Returns false if it is malformed. */
bool unicode_append_punycode(struct buffer *output, struct bytes encoded);

#endif
