/* Each thread's last error. Static TLS is too scarce for a sentence, so a thread that has failed
 * gets a page, which goes when the thread does. Not for hooks or signal handlers. */
#ifndef AGENT_LAST_ERROR_H
#define AGENT_LAST_ERROR_H

/* "" clears it. */
void last_error_set(const char *message);
const char *last_error_get(void);

#endif
