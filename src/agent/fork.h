/* Gives the child of a fork a profile of its own, from empty. The handlers wait for no lock that
 * the host may hold, and leave errno alone. */
#ifndef AGENT_FORK_H
#define AGENT_FORK_H

/* Once. Returns 0 or a negative errno. */
int fork_follow(void);

/* With the control lock. Lets go of the parent's profile in a child that has yet to: one of a raw
 * clone, which runs no handlers, or of a signal handler that interrupted a control job. */
void fork_catch_up(void);

#endif
