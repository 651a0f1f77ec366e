#include "cli/serve/listener.h"

#include <arpa/inet.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool parse_host(struct word host, union socket_address *address)
{
    char text[INET6_ADDRSTRLEN] = "127.0.0.1";
    bool is_v6 = host.length > 2 && host.start[0] == '[' && host.start[host.length - 1] == ']';
    if (is_v6)
        host = (struct word){host.start + 1, host.length - 2};
    if (host.length >= sizeof text)
        return false;
    if (host.length > 0 && !word_is(host, "localhost"))
        snprintf(text, sizeof text, "%.*s", (int)host.length, host.start);
    memset(address, 0, sizeof *address);
    address->any.sa_family = is_v6 ? AF_INET6 : AF_INET;
    void *number = is_v6 ? (void *)&address->v6.sin6_addr : (void *)&address->v4.sin_addr;
    return inet_pton(address->any.sa_family, text, number) == 1;
}

static bool is_v6(const union socket_address *address)
{
    return address->any.sa_family == AF_INET6;
}

static unsigned port_of(const union socket_address *address)
{
    return ntohs(is_v6(address) ? address->v6.sin6_port : address->v4.sin_port);
}

int address_parse(const char *text, union socket_address *address, struct error *error)
{
    const char *colon = strrchr(text, ':');
    uint64_t port = 0;
    if (amount_parse(word_of(colon ? colon + 1 : text), AMOUNT_NUMBER, &port) < 0 ||
        port > UINT16_MAX ||
        !parse_host((struct word){text, colon ? (size_t)(colon - text) : 0}, address))
        return fail(error, -EINVAL,
                    "cannot listen on '%s': expected a port, or a numeric address such as "
                    "127.0.0.1:6060 or [::1]:6060",
                    text);
    *(is_v6(address) ? &address->v6.sin6_port : &address->v4.sin_port) = htons((uint16_t)port);
    return 0;
}

/* An IPv4 address as IPv6 sockets see it. */
static struct in6_addr as_v6(const union socket_address *address)
{
    if (is_v6(address))
        return address->v6.sin6_addr;
    struct in6_addr mapped = {.s6_addr = {[10] = 0xff, 0xff}};
    memcpy(&mapped.s6_addr[12], &address->v4.sin_addr, sizeof address->v4.sin_addr);
    return mapped;
}

bool address_is_loopback(const union socket_address *address)
{
    struct in6_addr number = as_v6(address);
    return IN6_IS_ADDR_LOOPBACK(&number) ||
           (IN6_IS_ADDR_V4MAPPED(&number) && number.s6_addr[12] == IN_LOOPBACKNET);
}

void address_text(const union socket_address *address, char text[ADDRESS_TEXT_SIZE])
{
    char host[INET6_ADDRSTRLEN] = "";
    if (is_v6(address))
        inet_ntop(AF_INET6, &address->v6.sin6_addr, host, sizeof host);
    else
        inet_ntop(AF_INET, &address->v4.sin_addr, host, sizeof host);
    snprintf(text, ADDRESS_TEXT_SIZE, is_v6(address) ? "[%s]:%u" : "%s:%u", host, port_of(address));
}

bool host_is_loopback(struct word host)
{
    const char *colon = memrchr(host.start, ':', host.length);
    if (colon && host.start[host.length - 1] != ']')
        host.length = (size_t)(colon - host.start);
    union socket_address address;
    return parse_host(host, &address) && address_is_loopback(&address);
}

int listener_open(union socket_address *address, struct error *error)
{
    const int yes = 1;
    socklen_t size = is_v6(address) ? sizeof address->v6 : sizeof address->v4;
    int fd = socket(address->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes) == 0 &&
        bind(fd, &address->any, size) == 0 && listen(fd, SOMAXCONN) == 0 &&
        getsockname(fd, &address->any, &size) == 0)
        return fd;
    int code = -errno;
    if (fd >= 0)
        close(fd);
    char text[ADDRESS_TEXT_SIZE];
    address_text(address, text);
    return fail_errno(error, code, "cannot listen on %s", text);
}

enum socket_table { TABLE_V4, TABLE_V6 };
enum { END_TEXT_SIZE = 40 };

/* As /proc/net/tcp or tcp6 prints one end of a connection. False if that table cannot have it. */
static bool end_text(const union socket_address *address, enum socket_table table,
                     char text[END_TEXT_SIZE])
{
    struct in6_addr number = as_v6(address);
    uint32_t words[4];
    memcpy(words, &number, sizeof words);
    if (table == TABLE_V4)
        snprintf(text, END_TEXT_SIZE, "%08X:%04X", words[3], port_of(address));
    else
        snprintf(text, END_TEXT_SIZE, "%08X%08X%08X%08X:%04X", words[0], words[1], words[2],
                 words[3], port_of(address));
    return table == TABLE_V6 || IN6_IS_ADDR_V4MAPPED(&number);
}

/* A socket that was closed has no inode, and is listed as root's. */
static bool read_owner(const char *after_ends, uid_t *user)
{
    char owner[16], inode[24];
    if (sscanf(after_ends, "%*s %*s %*s %*s %15s %*s %23s", owner, inode) != 2 ||
        strcmp(inode, "0") == 0)
        return false;
    *user = (uid_t)strtoul(owner, NULL, 10);
    return true;
}

static bool find_owner(enum socket_table table, const union socket_address *local,
                       const union socket_address *remote, uid_t *user)
{
    char first[END_TEXT_SIZE], second[END_TEXT_SIZE], ends[2 * END_TEXT_SIZE + 4], line[256];
    if (!end_text(local, table, first) || !end_text(remote, table, second))
        return false;
    snprintf(ends, sizeof ends, ": %s %s ", first, second);
    FILE *sockets = fopen(table == TABLE_V4 ? "/proc/net/tcp" : "/proc/net/tcp6", "re");
    if (!sockets)
        return false;
    bool is_found = false;
    while (!is_found && fgets(line, sizeof line, sockets)) {
        const char *match = strstr(line, ends);
        is_found = match && read_owner(match + strlen(ends), user);
    }
    fclose(sockets);
    return is_found;
}

bool connection_user(int connection, uid_t *user)
{
    /* The kernel may skip a line of a table that changes while it is read. */
    enum { ATTEMPTS = 2 };
    union socket_address ours = {.v6 = {0}}, theirs = {.v6 = {0}};
    socklen_t our_size = sizeof ours, their_size = sizeof theirs;
    if (getsockname(connection, &ours.any, &our_size) < 0 ||
        getpeername(connection, &theirs.any, &their_size) < 0)
        return false;
    for (int attempt = 0; attempt < ATTEMPTS; attempt++)
        if (find_owner(TABLE_V4, &theirs, &ours, user) ||
            find_owner(TABLE_V6, &theirs, &ours, user))
            return true;
    return false;
}
