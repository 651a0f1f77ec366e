/* Socket addresses as text, without stdio. Safe in hooks and signal handlers. */
#ifndef EVENT_SOCKET_ADDRESS_H
#define EVENT_SOCKET_ADDRESS_H

#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/compiler.h"

/* Zeros follow its `length` bytes. */
struct socket_address {
    union {
        sa_family_t family;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
        struct sockaddr_un named;
        struct sockaddr_storage any;
    };
    socklen_t length; /* 0 if there is none */
};

/* What does not fit is cut. No NUL follows it. */
struct peer_text {
    size_t length;
    char bytes[sizeof(struct sockaddr_un) + 32];
};

void peer_text_add(struct peer_text *text, const char *words);
void peer_text_add_number(struct peer_text *text, unsigned number);

/* For the internet families: 10.0.0.1 or [fe80::1], and the port. */
void peer_text_add_host(struct peer_text *text, const struct socket_address *address);
uint16_t socket_address_port(const struct socket_address *address);

/* For AF_UNIX. An abstract name starts with @. */
bool socket_address_has_path(const struct socket_address *address);
void peer_text_add_path(struct peer_text *text, const struct socket_address *address);

#endif
