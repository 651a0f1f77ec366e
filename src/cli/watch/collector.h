/* The receiving side of recording/handover.h. It never waits for a sender. */
#ifndef CLI_WATCH_COLLECTOR_H
#define CLI_WATCH_COLLECTOR_H

#include <poll.h>
#include <sys/types.h>

#include "command/command.h"
#include "recording/handover.h"

enum { COLLECTOR_PENDING_LIMIT = 64, COLLECTOR_POLL_LIMIT = COLLECTOR_PENDING_LIMIT + 1 };

/* All zeros is a closed one. */
struct collector {
    bool is_open;
    int listener;
    int pending[COLLECTOR_PENDING_LIMIT]; /* connected but silent so far, oldest first */
    size_t pending_count;
    char secret[HANDOVER_SECRET_LENGTH + 1];
    char address[COLLECTOR_SIZE];
};

/* Takes over `fd`, which is -1 if a sender that knew the secret had to be refused.
 * `pid` is 0 for a process outside our pid namespace. */
typedef void collector_handler(void *context, pid_t pid, int fd);

/* Only a process in the same network namespace can reach it, so it is opened in that of `pid`. */
int collector_open(struct collector *collector, pid_t pid, struct error *error);
void collector_close(struct collector *collector);

/* Fills in what to wait on, and returns how many. */
size_t collector_poll_set(const struct collector *collector, struct pollfd *set);

/* Handles what has arrived. One process's recordings come in the order that it sent them. */
void collector_receive(struct collector *collector, collector_handler *handler, void *context);

#endif
