#include "base/index_map.h"

#include "base/hash.h"
#include "base/sys.h"

struct index_slot {
    uint64_t key;
    uint32_t index;
    bool used;
};

static struct index_slot *probe(const struct index_map *map, uint64_t key)
{
    size_t mask = map->capacity - 1;
    size_t at = hash_word(0, key) & mask;
    while (map->slots[at].used && map->slots[at].key != key)
        at = (at + 1) & mask;
    return &map->slots[at];
}

static void grow(struct arena *arena, struct index_map *map)
{
    enum { SMALLEST_CAPACITY = 32 };
    struct index_map old = *map;
    size_t capacity = max_u64(old.capacity * 2, SMALLEST_CAPACITY);
    map->slots = ARENA_NEW(arena, struct index_slot, capacity);
    sys_prefault(map->slots, capacity * sizeof *map->slots);
    map->capacity = capacity;
    for (size_t i = 0; i < old.capacity; i++)
        if (old.slots[i].used)
            *probe(map, old.slots[i].key) = old.slots[i];
}

uint32_t index_map_find(const struct index_map *map, uint64_t key)
{
    if (map->count == 0)
        return NO_INDEX;
    const struct index_slot *slot = probe(map, key);
    return slot->used ? slot->index : NO_INDEX;
}

uint32_t index_map_intern(struct arena *arena, struct index_map *map, uint64_t key,
                          uint32_t new_index)
{
    if (map->count >= map->capacity / 4 * 3)
        grow(arena, map);
    struct index_slot *slot = probe(map, key);
    if (!slot->used) {
        *slot = (struct index_slot){key, new_index, true};
        map->count++;
    }
    return slot->index;
}
