#include "cli/inject/inject.h"

#include <pthread.h>
#include <signal.h>

#include "cli/inject/search.h"

enum { TRACER_STACK_SIZE = 1 << 20 };

struct job {
    const struct inject_target *target;
    struct errand errand;
    struct error *error;
    int result;
};

static void *trace(void *context)
{
    struct job *job = context;
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    job->result = search_and_run(job->target, &job->errand, job->error);
    return NULL;
}

/* The tracer is a thread of its own because the end of a tracer is the only way to let go of a
 * thread that is not stopped. Ctrl-Z is put off, as it would freeze the borrowed thread too. */
static int run_job(struct job *job)
{
    *job->errand.outcome = (struct inject_outcome){.recording_fd = -1};
    sigset_t put_off, before;
    sigemptyset(&put_off);
    sigaddset(&put_off, SIGCHLD);
    sigaddset(&put_off, SIGTSTP);
    sigaddset(&put_off, SIGTTIN);
    sigaddset(&put_off, SIGTTOU);
    pthread_sigmask(SIG_BLOCK, &put_off, &before);

    pthread_attr_t attributes;
    pthread_t tracer;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, TRACER_STACK_SIZE);
    int failure = pthread_create(&tracer, &attributes, trace, job);
    if (failure == 0)
        pthread_join(tracer, NULL);
    pthread_attr_destroy(&attributes);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return failure ? fail_errno(job->error, -failure, "cannot start a thread") : job->result;
}

int inject_start(const struct inject_target *target, const char *command,
                 struct inject_outcome *outcome, struct error *error)
{
    struct errand errand = {.command = command, .is_start = true, .outcome = outcome};
    return run_job(&(struct job){.target = target, .errand = errand, .error = error});
}

int inject_execute(const struct inject_target *target, const char *command,
                   struct inject_outcome *outcome, struct error *error)
{
    struct errand errand = {.command = command, .outcome = outcome};
    return run_job(&(struct job){.target = target, .errand = errand, .error = error});
}
