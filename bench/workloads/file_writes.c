/* The socket event's worst case outside sockets: nothing but one-byte writes to a file.
 *
 * usage: file_writes WRITES [PATH]
 * PATH is /dev/null unless given, as no write is quicker. Prints the wall
 * nanoseconds per write in the quickest of 100 equal rounds.
 */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum { ROUNDS = 100 };

static double now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

static double time_round(int fd, long writes)
{
    lseek(fd, 0, SEEK_SET);
    double start = now_ns();
    for (long i = 0; i < writes; i++) {
        if (write(fd, "x", 1) != 1) {
            perror("file_writes: write");
            exit(1);
        }
    }
    return (now_ns() - start) / (double)writes;
}

int main(int argc, char **argv)
{
    long writes = argc == 2 || argc == 3 ? strtol(argv[1], NULL, 10) / ROUNDS : 0;
    if (writes < 1) {
        fprintf(stderr, "usage: file_writes WRITES [PATH], with at least %d writes\n", ROUNDS);
        return 2;
    }
    const char *path = argc == 3 ? argv[2] : "/dev/null";
    int fd = open(path, O_WRONLY | O_CREAT, 0600);
    if (fd < 0) {
        perror(path);
        return 1;
    }
    double quickest = time_round(fd, writes);
    for (int round = 1; round < ROUNDS; round++) {
        double taken = time_round(fd, writes);
        quickest = taken < quickest ? taken : quickest;
    }
    printf("%.1f\n", quickest);
    return 0;
}
