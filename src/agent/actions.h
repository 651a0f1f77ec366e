/* What each action of a command string does. Each function is a control job (agent/control.h).
 * Not for hooks or signal handlers, unless it says otherwise. */
#ifndef AGENT_ACTIONS_H
#define AGENT_ACTIONS_H

#include "agent/control.h"
#include "agent/session.h"

struct request {
    const char *text;
    struct origin origin;
    bool wants_reply;     /* else a dump without file= goes to the start's file, if there is one */
    bool reply_is_report; /* set by the action */
};

/* The context is a struct request. */
control_job action_execute;

/* For timeout= and loop=; they take no context. The first may reply with the report. */
control_job action_time_out;
control_job action_end_period;

/* Halts the profile and writes what it owes. The context is a bool: whether a signal handler is
 * among the callers. */
control_job action_finish;

#endif
