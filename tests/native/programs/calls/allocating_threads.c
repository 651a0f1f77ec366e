/* Each of two threads churns and leaks one block of 100 bytes. Prints the page size. */
#include "calls.h"

static void *_Atomic leaked;

FRAME static void *work(void *unused)
{
    for (int i = 0; i < 2000; i++)
        free(malloc(100));
    leaked = malloc(100);
    return unused;
}

int main(void)
{
    pthread_t other = start_thread(work, NULL);
    work(NULL);
    pthread_join(other, NULL);
    printf("%zu\n", PAGE);
    return 0;
}
