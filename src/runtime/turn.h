/* The lock under which the host's calls change the runtimes and the names of code.
 *
 * The child of a fork takes it over from a thread that it does not have, so whatever it guards must
 * be usable after every single store. Not for hooks or signal handlers. */
#ifndef RUNTIME_TURN_H
#define RUNTIME_TURN_H

void turn_take(void);
void turn_end(void);

#endif
