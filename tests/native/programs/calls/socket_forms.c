/* Moves a different number of bytes with each socket function. usage: socket_forms tcp|udp|unix */
#include <sys/sendfile.h>
#include <sys/uio.h>

#include "calls.h"

static int out, in;
static char data[4096];
/* Unknown to the compiler, so that a fortified build checks it at run time. */
static volatile size_t size = 100;

#define FORM(name, call)                                                          \
    FRAME static void name(void)                                                  \
    {                                                                             \
        struct iovec piece = {data, size};                                        \
        struct mmsghdr batch = {.msg_hdr = {.msg_iov = &piece, .msg_iovlen = 1}}; \
        keep(&batch);                                                             \
        REQUIRE((call) == (ssize_t)size);                                         \
        EXPECT(size);                                                             \
    }

FORM(by_write, write(out, data, size))
FORM(by_writev, writev(out, &piece, 1))
FORM(by_send, send(out, data, size, 0))
FORM(by_sendto, sendto(out, data, size, 0, NULL, 0))
FORM(by_sendmsg, sendmsg(out, &batch.msg_hdr, 0))
FORM(by_sendmmsg, sendmmsg(out, &batch, 1, 0) == 1 ? batch.msg_len : 0)
FORM(by_sendfile, sendfile(out, open("/proc/self/exe", O_RDONLY), NULL, size))
FORM(by_read, read(in, data, size))
FORM(by_readv, readv(in, &piece, 1))
FORM(by_recv, recv(in, data, size, 0))
FORM(by_recvfrom, recvfrom(in, data, size, 0, NULL, NULL))
FORM(by_recvmsg, recvmsg(in, &batch.msg_hdr, 0))
FORM(by_recvmmsg, recvmmsg(in, &batch, 1, 0, NULL) == 1 ? batch.msg_len : 0)
FORM(by_read_again, read(in, data, size))
#ifdef HAS_FLAGGED_FORMS
FORM(by_pwritev2, pwritev2(out, &piece, 1, -1, 0))
FORM(by_preadv2, preadv2(in, &piece, 1, -1, 0))
#endif

FRAME static void by_peek(void)
{
    REQUIRE(recv(in, data, size, MSG_PEEK) == (ssize_t)size);
    EXPECT(0);
}

FRAME static void by_splice(void)
{
    int pipe_ends[2];
    REQUIRE(pipe(pipe_ends) == 0 && write(pipe_ends[1], data, size) == (ssize_t)size);
    REQUIRE(splice(pipe_ends[0], NULL, out, NULL, size, 0) == (ssize_t)size);
    REQUIRE(splice(in, NULL, pipe_ends[1], NULL, size, 0) == (ssize_t)size);
    EXPECT(2 * size);
}

static void open_sockets(const char *kind)
{
    int ends[2];
    if (strcmp(kind, "unix") == 0) {
        REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
        out = ends[0];
        in = ends[1];
    } else if (strcmp(kind, "udp") == 0) {
        in = bound_socket(SOCK_DGRAM);
        out = connect_to(in, SOCK_DGRAM);
    } else {
        int listener = listening_socket();
        out = connect_to(listener, SOCK_STREAM);
        in = accept(listener, NULL, NULL);
    }
}

int main(int argc, char **argv)
{
    static void (*const pairs[][2])(void) = {
        {by_write, by_read},         {by_writev, by_readv},    {by_send, by_recv},
        {by_sendto, by_recvfrom},    {by_sendmsg, by_recvmsg}, {by_sendmmsg, by_recvmmsg},
        {by_sendfile, by_read_again}};
    REQUIRE(argc == 2);
    open_sockets(argv[1]);
    for (size_t i = 0; i < sizeof pairs / sizeof *pairs; i++, size += 7) {
        pairs[i][0]();
        if (i == 0)
            by_peek();
        pairs[i][1]();
    }
    if (strcmp(argv[1], "udp") != 0)
        by_splice();
#ifdef HAS_FLAGGED_FORMS
    by_pwritev2();
    by_preadv2();
#endif
    return 0;
}
