#include "recording/counters.h"

const struct counter_description counter_descriptions[COUNTER_COUNT] = {
#define COUNTER(symbol, name, is_loss, meaning) {name, meaning, is_loss},
#include "recording/counters.def"
#define WALK_END(symbol, name, meaning) \
    {name, meaning, (int)COUNTER_WALK_END_##symbol != (int)COUNTER_WALK_END_ROOT},
#include "unwind/walk_ends.def"
};
