/* Three threads that cause every event, and check each result. */
#include <poll.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "target.h"

enum { MAPPED = 1 << 16 };

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static int ends[2];

FRAME static void take_turn(void)
{
    REQUIRE(pthread_mutex_lock(&mutex) == 0);
    REQUIRE(poll(NULL, 0, 1) == 0);
    REQUIRE(pthread_mutex_unlock(&mutex) == 0);
}

FRAME static void *remap(void *old)
{
    REQUIRE(!old || munmap(old, MAPPED) == 0);
    void *fresh = mmap(NULL, MAPPED, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(fresh != MAP_FAILED);
    return fresh;
}

FRAME static void *work(void *unused)
{
    block(SIGTERM);
    for (void *mapping = NULL; !is_ending; mapping = remap(mapping)) {
        char byte = 'x';
        REQUIRE(write(ends[0], &byte, 1) == 1 && read(ends[1], &byte, 1) == 1 && byte == 'x');
        allocate_one();
        for (int64_t end = now_us() + 500; now_us() < end;)
            continue;
        take_turn();
    }
    return unused;
}

int main(void)
{
    pthread_t threads[2];
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    for (int i = 0; i < 2; i++)
        REQUIRE(pthread_create(&threads[i], NULL, work, NULL) == 0);
    begin();
    int result = sleep_until_the_end();
    for (int i = 0; i < 2; i++)
        REQUIRE(pthread_join(threads[i], NULL) == 0);
    return result;
}
