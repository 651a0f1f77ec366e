/* Leaks from a function and a thread whose names mean something in the report formats.
 * The argument is how many blocks of 1000 bytes to leak. */
#include <pthread.h>

#include "fixture.h"

/* The test renames it, since assemblers refuse such names. */
FRAME static void to_be_renamed(long blocks)
{
    static void *volatile last;
    for (long i = 0; i < blocks; i++)
        last = malloc(1000);
    keep(last);
}

FRAME static void churn(void)
{
    for (int i = 0; i < 5000; i++) {
        void *block = malloc(300);
        keep(block);
        free(block);
    }
}

FRAME static void *work(void *blocks)
{
    REQUIRE(pthread_setname_np(pthread_self(), "</script>a;b") == 0);
    to_be_renamed(strtol(blocks, NULL, 10));
    churn();
    return NULL;
}

int main(int count, char **arguments)
{
    pthread_t thread;
    REQUIRE(count == 2 && pthread_create(&thread, NULL, work, arguments[1]) == 0);
    REQUIRE(pthread_join(thread, NULL) == 0);
    return 0;
}
