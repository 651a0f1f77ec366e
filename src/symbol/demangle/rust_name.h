/* Rust's two symbol manglings. Names are printed without hashes, as Rust's own backtraces show
 * them. Depth, work and output are bounded. Not for hooks or signal handlers.
 *
 * Each function returns false if the symbol is not of its kind, and may then have appended some. */
#ifndef SYMBOL_RUST_NAME_H
#define SYMBOL_RUST_NAME_H

#include "base/buffer.h"

/* "_ZN4core3fmt5write17h0123456789abcdefE" */
bool rust_legacy_append(struct buffer *output, const char *symbol);

/* "_RNvNtCs1234_4core3fmt5write" */
bool rust_v0_append(struct buffer *output, const char *symbol);

#endif
