/* Talks to peers of every kind, and prints the ports. usage: socket_peers [crowd|ipv6] */
#include <stddef.h>
#include <sys/un.h>

#include "calls.h"

enum { CLIENTS = 40, CROWD = 1100 };

static char data[64];

static void print_port(const char *name, int fd)
{
    printf("%s %d\n", name, ntohs(address_of(fd).sin_port));
}

static void exchange(int client, int listener)
{
    int served = accept(listener, NULL, NULL);
    REQUIRE(write(client, data, 10) == 10 && read(served, data, 10) == 10);
    close(client);
    close(served);
}

FRAME static void many_clients(void)
{
    int listener = listening_socket();
    print_port(__func__, listener);
    for (int i = 0; i < CLIENTS; i++)
        exchange(connect_to(listener, SOCK_STREAM), listener);
}

FRAME static void refused(void)
{
    int deaf = bound_socket(SOCK_STREAM);
    struct sockaddr_in address = address_of(deaf);
    print_port(__func__, deaf);
    REQUIRE(connect(socket(AF_INET, SOCK_STREAM, 0), (struct sockaddr *)&address, sizeof address));
    REQUIRE(errno == ECONNREFUSED);
}

FRAME static void reset(void)
{
    int listener = listening_socket();
    int client = connect_to(listener, SOCK_STREAM);
    int served = accept(listener, NULL, NULL);
    print_port(__func__, listener);
    REQUIRE(recv(client, data, 1, MSG_DONTWAIT) == -1 && errno == EAGAIN);
    REQUIRE(write(client, data, 1) == 1 && recv(served, data, 1, MSG_PEEK) == 1);
    close(served);
    REQUIRE(read(client, data, 1) == -1 && errno == ECONNRESET);
}

FRAME static void by_name(const char *name, size_t length)
{
    struct sockaddr_un address = {AF_UNIX, ""};
    memcpy(address.sun_path, name, length);
    socklen_t size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + length);
    int listener = socket(AF_UNIX, SOCK_STREAM, 0);
    int client = socket(AF_UNIX, SOCK_STREAM, 0);
    REQUIRE(bind(listener, (struct sockaddr *)&address, size) == 0 && listen(listener, 1) == 0);
    REQUIRE(connect(client, (struct sockaddr *)&address, size) == 0);
    exchange(client, listener);
}

/* The first free port from 20,000 up, which is below the ephemeral ones. */
static int datagram_service(uint32_t host)
{
    int fd = socket(AF_INET, SOCK_DGRAM, 0);
    struct sockaddr_in address = loopback(20000);
    address.sin_addr.s_addr = htonl(host);
    while (bind(fd, (struct sockaddr *)&address, sizeof address) != 0)
        address.sin_port = htons(ntohs(address.sin_port) + 1);
    return fd;
}

FRAME static void datagrams(void)
{
    int first = datagram_service(INADDR_LOOPBACK);
    int second = datagram_service(INADDR_LOOPBACK);
    print_port("first_service", first);
    print_port("second_service", second);
    struct sockaddr_in to[] = {address_of(first), address_of(second)};
    struct iovec pieces[] = {{data, 3}, {data, 5}};
    struct mmsghdr batch[2] = {0};
    for (int i = 0; i < 2; i++)
        batch[i].msg_hdr = (struct msghdr){
            .msg_name = &to[i], .msg_namelen = sizeof *to, .msg_iov = &pieces[i], .msg_iovlen = 1};
    for (int i = 0; i < CLIENTS; i++) {
        int client = bound_socket(SOCK_DGRAM);
        struct sockaddr_in from;
        socklen_t length = sizeof from;
        REQUIRE(sendmmsg(client, batch, 2, 0) == 2);
        REQUIRE(recvfrom(first, data, sizeof data, 0, (struct sockaddr *)&from, &length) == 3);
        close(client);
    }
}

/* One descriptor, with a new peer by connect and then by a route that no hook sees. */
FRAME static void changing(void)
{
    int services[] = {datagram_service(INADDR_LOOPBACK), datagram_service(INADDR_LOOPBACK)};
    print_port("old_service", services[0]);
    print_port("new_service", services[1]);
    int fd = connect_to(services[0], SOCK_DGRAM);
    struct sockaddr_in to = address_of(services[1]);
    REQUIRE(write(fd, data, 1) == 1 && write(fd, data, 2) == 2);
    REQUIRE(connect(fd, (struct sockaddr *)&to, sizeof to) == 0 && write(fd, data, 4) == 4);
    REQUIRE(syscall(SYS_dup3, connect_to(services[0], SOCK_DGRAM), fd, 0) == fd);
    REQUIRE(write(fd, data, 8) == 8);
}

FRAME static void in_version_6(const char *name, const char *host)
{
    struct sockaddr_in6 address = {.sin6_family = AF_INET6};
    socklen_t size = sizeof address;
    int listener = socket(AF_INET6, SOCK_STREAM, 0);
    int client = socket(AF_INET6, SOCK_STREAM, 0);
    REQUIRE(inet_pton(AF_INET6, host, &address.sin6_addr) == 1);
    REQUIRE(bind(listener, (struct sockaddr *)&address, size) == 0 && listen(listener, 1) == 0);
    REQUIRE(getsockname(listener, (struct sockaddr *)&address, &size) == 0);
    REQUIRE(connect(client, (struct sockaddr *)&address, size) == 0);
    printf("%s %d\n", name, ntohs(address.sin6_port));
    exchange(client, listener);
}

FRAME static void crowd(void)
{
    int client = bound_socket(SOCK_DGRAM);
    for (uint32_t i = 0; i < CROWD; i++) {
        int service = datagram_service(INADDR_LOOPBACK + i);
        struct sockaddr_in to = address_of(service);
        REQUIRE(sendto(client, data, 1, 0, (struct sockaddr *)&to, sizeof to) == 1);
        close(service);
    }
}

int main(int argc, char **argv)
{
    if (argc > 1 && strcmp(argv[1], "ipv6") == 0) {
        in_version_6("plain", "::1");
        in_version_6("mapped", "::ffff:127.0.0.1");
        return 0;
    }
    if (argc > 1) {
        crowd();
        return 0;
    }
    char abstract[32];
    many_clients();
    refused();
    reset();
    by_name("door", 4);
    by_name(abstract, (size_t)snprintf(abstract, sizeof abstract, "%cdoor%d", 0, getpid()));
    printf("pid %d\n", getpid());
    datagrams();
    changing();
    return 0;
}
