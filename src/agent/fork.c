#include "agent/fork.h"

#include <errno.h>
#include <pthread.h>

#include "agent/control.h"
#include "agent/session.h"
#include "event/sources.h"
#include "hook/loader.h"
#include "hook/patcher.h"
#include "recording/lane.h"

static void before_fork(void)
{
    sources_before_fork();
    patcher_before_fork();
    lanes_before_fork();
}

static void after_fork_in_parent(void)
{
    lanes_after_fork_in_parent();
    patcher_after_fork_in_parent();
    sources_after_fork_in_parent();
}

static void after_fork_in_child(void)
{
    int saved_errno = errno;
    bool is_in_sample = lanes_after_fork_in_child();
    control_after_fork_in_child();
    patcher_after_fork_in_child();
    loader_after_fork_in_child();
    session_restart_in_child(is_in_sample);
    errno = saved_errno;
}

int fork_follow(void)
{
    return -pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}
