#include "unwind/claims.h"

#include <errno.h>
#include <stdatomic.h>

#include "unwind/rule_cache.h"

/* Taken in order by setting `start`, and empty until `end` follows. */
static struct {
    _Atomic uintptr_t start;
    _Atomic uintptr_t end;
} claims[MOST_CLAIMS];

int claim_code(uintptr_t start, uintptr_t end)
{
    if (start == 0 || end <= start)
        return -EINVAL;
    for (size_t i = 0; i < MOST_CLAIMS; i++) {
        uintptr_t holder = 0;
        if (atomic_compare_exchange_strong(&claims[i].start, &holder, start)) {
            atomic_store(&claims[i].end, end);
            rule_cache_forget();
            return 0;
        }
        if (holder == start && atomic_load(&claims[i].end) == end)
            return 0;
    }
    return -ENOSPC;
}

bool code_is_claimed(uintptr_t address)
{
    for (size_t i = 0; i < MOST_CLAIMS; i++) {
        uintptr_t start = atomic_load(&claims[i].start);
        if (start == 0)
            break;
        if (address >= start && address < atomic_load(&claims[i].end))
            return true;
    }
    return false;
}
