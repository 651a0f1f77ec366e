/* The socket that `hookprof serve` listens on, and who is at the other end of a connection. */
#ifndef CLI_SERVE_LISTENER_H
#define CLI_SERVE_LISTENER_H

#include <netinet/in.h>

#include "base/error.h"
#include "command/values.h"

#define LISTEN_DEFAULT "127.0.0.1:6060"

union socket_address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

/* Reads "PORT", "HOST:PORT" or "[HOST]:PORT". HOST is numeric; absent or "localhost", it is
 * 127.0.0.1. */
int address_parse(const char *text, union socket_address *address, struct error *error);

bool address_is_loopback(const union socket_address *address);

enum { ADDRESS_TEXT_SIZE = INET6_ADDRSTRLEN + sizeof "[]:65535" };
void address_text(const union socket_address *address, char text[ADDRESS_TEXT_SIZE]);

/* Whether a Host header names this machine in a way that no one's DNS can imitate. */
bool host_is_loopback(struct word host);

/* Returns a non-blocking descriptor or a negative errno. A port of 0 is replaced by the real one.
 */
int listener_open(union socket_address *address, struct error *error);

/* The user who owns the other end. False if it is not an open socket on this machine. */
bool connection_user(int connection, uid_t *user);

#endif
