/* One descriptor number is a file, a socket and a file again, by each route in turn.
 * With an argument, only by raw system calls, which no hook sees. */
#include "calls.h"

enum { CALL_CLOSE_RANGE = 436, MANY = 60000 };

static int ends[2];
static char data[64];

FRAME static void to_file(int fd)
{
    for (int i = 0; i < 3; i++)
        REQUIRE(write(fd, data, 11) == 11);
}

FRAME static void to_socket(int fd)
{
    REQUIRE(write(fd, data, 7) == 7 && read(ends[1], data, 7) == 7);
}

static void close_by_stdio(int fd)
{
    REQUIRE(fclose(fdopen(fd, "w")) == 0);
}

static void close_as_range(int fd)
{
    REQUIRE(syscall(CALL_CLOSE_RANGE, fd, fd, 0) == 0 || syscall(SYS_close, fd) == 0);
}

static void close_plainly(int fd)
{
    REQUIRE(close(fd) == 0);
}

static int copy_by_dup(void)
{
    return dup(ends[0]);
}

static int copy_by_fcntl(void)
{
    return fcntl(ends[0], F_DUPFD_CLOEXEC, 0);
}

static int copy_by_message(void)
{
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(sizeof(int))];
    } control = {.header = {.cmsg_len = CMSG_LEN(sizeof(int)),
                            .cmsg_level = SOL_SOCKET,
                            .cmsg_type = SCM_RIGHTS}};
    struct iovec piece = {data, 1};
    struct msghdr message = {.msg_iov = &piece,
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof control};
    int fd = ends[0];
    memcpy(CMSG_DATA(&control.header), &fd, sizeof fd);
    REQUIRE(sendmsg(ends[0], &message, 0) == 1 && recvmsg(ends[1], &message, 0) == 1);
    memcpy(&fd, CMSG_DATA(&control.header), sizeof fd);
    return fd;
}

static int open_file(void)
{
    return open("file", O_WRONLY | O_CREAT, 0600);
}

static int reuse_after_closing(void)
{
    void (*const closers[])(int) = {close_plainly, close_by_stdio, close_as_range};
    int (*const copiers[])(void) = {copy_by_dup, copy_by_fcntl, copy_by_message};
    int rounds = 0;
    for (; rounds < 9; rounds++) {
        int fd = open_file();
        to_file(fd);
        closers[rounds % 3](fd);
        REQUIRE(copiers[rounds / 3]() == fd);
        to_socket(fd);
        closers[rounds % 3](fd);
        REQUIRE(open_file() == fd);
        to_file(fd);
        close(fd);
    }
    return rounds;
}

static int reuse_by_replacing(void)
{
    int pipe_ends[2];
    int fd = open_file();
    REQUIRE(pipe(pipe_ends) == 0);
    to_file(fd);
    REQUIRE(dup2(ends[0], fd) == fd);
    to_socket(fd);
    REQUIRE(dup2(pipe_ends[1], fd) == fd);
    to_file(fd);
    REQUIRE(dup3(ends[0], fd, 0) == fd);
    to_socket(fd);
    REQUIRE(syscall(SYS_dup3, pipe_ends[1], fd, 0) == fd);
    to_file(fd);
    return 2;
}

static int reuse_unseen(void)
{
    int fd = open_file();
    to_file(fd);
    REQUIRE(syscall(SYS_dup3, ends[0], fd, 0) == fd);
    for (int i = 0; i < MANY; i++)
        to_socket(fd);
    return MANY;
}

int main(int argc, char **argv)
{
    (void)argv;
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    int rounds = argc > 1 ? reuse_unseen() : reuse_after_closing() + reuse_by_replacing();
    printf("to_socket %d\n", rounds * 14);
    return 0;
}
