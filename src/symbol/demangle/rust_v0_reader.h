/* The tokens of Rust's v0 mangling, and the output that they are printed to.
 *
 * Any fault fails the input, after which nothing more is read. Not for hooks or signal handlers. */
#ifndef SYMBOL_RUST_V0_READER_H
#define SYMBOL_RUST_V0_READER_H

#include "base/buffer.h"
#include "symbol/budget.h"

struct v0_reader {
    struct bytes symbol; /* after "_R" */
    struct cursor input;
    struct buffer *output; /* NULL while a part is being skipped */
    struct budget budget;  /* back references could make the work exponential */
    unsigned depth;
    uint64_t bound_lifetimes;
};

struct v0_identifier {
    struct bytes text;
    bool is_punycode;
};

void v0_print(struct v0_reader *reader, const char *text);
void v0_print_number(struct v0_reader *reader, uint64_t number);
void v0_print_identifier(struct v0_reader *reader, struct v0_identifier identifier);
void v0_print_lifetime(struct v0_reader *reader, uint64_t index);

/* Reads `tag` if it comes next. */
bool v0_accept(struct v0_reader *reader, char tag);
uint64_t v0_base62(struct v0_reader *reader);
/* 0 if `tag` does not come next, else one more than the number after it. */
uint64_t v0_optional_base62(struct v0_reader *reader, char tag);
struct v0_identifier v0_identifier(struct v0_reader *reader);

/* Prints a constant of an integer type, bool, char or str, whose tag has been read. */
void v0_print_literal(struct v0_reader *reader, uint8_t type);

#endif
