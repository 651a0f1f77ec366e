/* Two threads that are nearly always inside the allocator, with its locks in use. */
#include <pthread.h>

#include "target.h"

enum { SLOTS = 256, LARGEST = 5000 };

FRAME static void *churn(void *seed)
{
    uint8_t *blocks[SLOTS] = {0};
    uint32_t random = (uint32_t)(uintptr_t)seed;
    while (!is_ending) {
        random = random * 1664525 + 1013904223;
        uint8_t slot = (uint8_t)(random >> 24);
        REQUIRE(!blocks[slot] || blocks[slot][0] == slot);
        free(blocks[slot]);
        blocks[slot] = malloc(1 + (random >> 8) % LARGEST);
        blocks[slot][0] = slot;
    }
    for (int slot = 0; slot < SLOTS; slot++)
        free(blocks[slot]);
    return NULL;
}

int main(void)
{
    pthread_t other;
    REQUIRE(pthread_create(&other, NULL, churn, (void *)1) == 0);
    begin();
    churn((void *)2);
    pthread_join(other, NULL);
    return finish();
}
