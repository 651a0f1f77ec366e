/* Stops a thread for a look at it, in such a way that it will not notice. For the command only. */
#ifndef CLI_INJECT_HALT_H
#define CLI_INJECT_HALT_H

#include "cli/inject/sighting.h"
#include "cli/inject/survey.h"

struct halt {
    pid_t tid;
    struct thread_status status;
    struct cpu_context context;
    uint64_t since_ns;
    bool may_shorten_timeout; /* nothing will look at the argument's register again */
};

/* Returns 0 with the thread in a ptrace stop. Otherwise it runs on: -EAGAIN if it was busy with a
 * signal, -ESRCH, -EPERM, or -ETIMEDOUT, after which the calling thread must end. */
int halt_thread(const struct survey *survey, const struct sighting *sighting, uint64_t deadline_ns,
                struct halt *halt);

/* Lets the thread run on, without a tick of the agent's that fell due meanwhile. */
void halt_release(const struct halt *halt);

#endif
