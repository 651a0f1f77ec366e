/* The values in a command string: amounts with units, signals, and words with near misses.
 *
 * Only ASCII case is folded, whatever the host's locale. Not for hooks or signal handlers. */
#ifndef COMMAND_VALUES_H
#define COMMAND_VALUES_H

#include "base/compiler.h"

/* Part of a string, with no NUL after it. */
struct word {
    const char *start;
    size_t length;
};

struct word word_of(const char *text);
struct word word_trimmed(struct word word);
/* `name` is in lower case; the word may be in any. */
bool word_is(struct word word, const char *name);

/* The closest so far of the names offered for a misspelt word. Start one as `{.word = word}`. */
struct suggestion {
    struct word word;
    const char *name; /* NULL until one is offered */
    size_t distance;
};

void suggestion_offer(struct suggestion *suggestion, const char *name);

enum amount_kind {
    AMOUNT_NUMBER,
    AMOUNT_BYTES,
    AMOUNT_INTERVAL, /* nanoseconds; so is a bare number, and "m" is milliseconds */
    AMOUNT_DURATION, /* nanoseconds; a bare number is seconds, and "m" is minutes */
};

/* Reads "512k" or "1.5 s". Returns 0, -EINVAL, or -ERANGE if it does not fit in 63 bits. */
int amount_parse(struct word word, enum amount_kind kind, uint64_t *amount);

/* Completes "expected ...". */
const char *amount_description(enum amount_kind kind);

/* Reads "27", "SIGPROF" or "rtmin+2". Returns 0 unless it is a signal that can carry samples. */
int sampling_signal_parse(struct word word);

#endif
