#include "agent/first_copy.h"

#include <pthread.h>

static struct agent_entries other;

static void look(void)
{
    note_find_earlier_copy(&other);
}

const struct agent_entries *first_copy_if_other(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, look);
    return other.execute ? &other : NULL;
}
