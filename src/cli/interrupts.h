/* Ctrl-C and other requests to end, for the subcommands that have work to finish first. */
#ifndef CLI_INTERRUPTS_H
#define CLI_INTERRUPTS_H

#include "base/error.h"

/* Holds them back. Returns a descriptor that is readable once one came, or a negative errno. */
int interrupts_watch(struct error *error);

/* Forgets the signals that wait on `fd`, and closes it. From here on the first request is answered
 * with a word that the profile is being written, and a second of its kind ends the command. */
void interrupts_ask_patience(int fd);

#endif
