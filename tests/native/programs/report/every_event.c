/* Does a little of everything that can be profiled. */
#include <pthread.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#include "fixture.h"

enum { PAGE = 65536, MESSAGES = 20 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_bool is_about_to_wait;

FRAME static void use_memory(void)
{
    static void *volatile kept;
    void *block = malloc(7000);
    kept = malloc(3000);
    keep(kept);
    keep(block);
    free(block);
    char *pages = mmap(NULL, 3L * PAGE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(pages != MAP_FAILED && munmap(pages + PAGE, PAGE) == 0);
}

FRAME static void talk(void)
{
    int ends[2];
    char message[100] = "";
    REQUIRE(socketpair(AF_UNIX, SOCK_DGRAM, 0, ends) == 0);
    for (int i = 0; i < MESSAGES; i++) {
        REQUIRE(send(ends[0], message, sizeof message, 0) == sizeof message);
        REQUIRE(recv(ends[1], message, sizeof message, 0) == sizeof message);
    }
}

FRAME static void spin(void)
{
    clock_t end = clock() + CLOCKS_PER_SEC / 10;
    while (clock() < end)
        for (volatile int i = 0; i < 10000; i++)
            continue;
}

FRAME static void *wait_for_lock(void *unused)
{
    is_about_to_wait = 1;
    REQUIRE(pthread_mutex_lock(&lock) == 0 && pthread_mutex_unlock(&lock) == 0);
    return unused;
}

int main(void)
{
    pthread_t waiter;
    use_memory();
    talk();
    REQUIRE(pthread_mutex_lock(&lock) == 0);
    REQUIRE(pthread_create(&waiter, NULL, wait_for_lock, NULL) == 0);
    while (!is_about_to_wait)
        usleep(1000);
    spin();
    usleep(200000);
    REQUIRE(pthread_mutex_unlock(&lock) == 0 && pthread_join(waiter, NULL) == 0);
    return 0;
}
