#include "recording/live.h"

#include "base/hash.h"

/* Sparse samples would each touch a page of a large table. Dense ones would make a small one deep.
 */
static uint32_t root_bits_for(const struct recording_settings *settings)
{
    enum { FEW_BITS = 9, USUAL_BITS = 12, SMALL = 16 << 20, ROOMY = 128 << 20, DENSE = 4096 };
    if (settings->capacity < SMALL)
        return FEW_BITS;
    bool is_dense = settings->events.interval[EVENT_HEAP] <= DENSE;
    return is_dense && settings->capacity >= ROOMY ? LIVE_ROOT_BITS : USUAL_BITS;
}

void live_init(struct recording *recording)
{
    recording->live_root_bits = root_bits_for(&recording->settings);
    recording->live_roots = recording_allocate(
        recording, sizeof(struct live_node) << recording->live_root_bits, USE_LIVE_BLOCKS);
}

/* Neighbouring blocks share a root, about a kilobyte to each. A small heap then touches few
 * pages, and threads with arenas of their own rarely write the same cache line. The multiplier is
 * 2^38 times an irrational number, so that aligned blocks and arenas spread out all the same. */
static struct live_node *root_for(struct recording *recording, uint64_t key)
{
    const uint64_t spread = 0x4f1bbcdcbf;
    uint64_t index = (key * spread) >> (64 - LIVE_ROOT_BITS);
    struct live_node *roots = recording_at(recording, recording->live_roots);
    return &roots[index & ((UINT64_C(1) << recording->live_root_bits) - 1)];
}

static struct live_slot slot_of(struct live_node *node, size_t index)
{
    return (struct live_slot){&node->keys[index], &node->blocks[index]};
}

/* One bit for each slot that holds `key`. Without branches, as which slot it is is random. */
static inline unsigned slots_holding(const struct live_node *node, uint64_t key)
{
    unsigned slots = 0;
#pragma GCC unroll 6
    for (unsigned i = 0; i < LIVE_SLOTS; i++)
        slots |= (unsigned)(atomic_load_explicit(&node->keys[i], memory_order_acquire) == key) << i;
    return slots;
}

static struct live_node *child_of(struct recording *recording, struct live_node *node,
                                  uint64_t path)
{
    ref_t child = atomic_load_explicit(&node->children[path % TRIE_FAN], memory_order_acquire);
    return child ? recording_at(recording, child) : NULL;
}

struct live_slot live_find(struct recording *recording, uint64_t key)
{
    struct live_node *node = root_for(recording, key);
    /* Whoever looks for a key goes on to its block, so wait for both at once. */
    __builtin_prefetch(&node->blocks[0]);
    __builtin_prefetch(&node->blocks[LIVE_SLOTS - 1]);
    for (uint64_t path = hash_seed(key); node; path >>= TRIE_FAN_BITS) {
        unsigned slots = slots_holding(node, key);
        if (slots)
            return slot_of(node, (size_t)__builtin_ctz(slots));
        node = child_of(recording, node, path);
    }
    return (struct live_slot){0};
}

static struct live_slot reserve_in(struct live_node *node)
{
    for (unsigned empty = slots_holding(node, LIVE_KEY_EMPTY); empty; empty &= empty - 1) {
        struct live_slot slot = slot_of(node, (size_t)__builtin_ctz(empty));
        uint64_t expected = LIVE_KEY_EMPTY;
        if (atomic_compare_exchange_strong(slot.key, &expected, LIVE_KEY_RESERVED))
            return slot;
    }
    return (struct live_slot){0};
}

static struct live_node *grow_child(struct recording *recording, struct live_node *node,
                                    uint64_t path)
{
    ref_t none = 0;
    ref_t child = recording_allocate(recording, sizeof *node, USE_LIVE_BLOCKS);
    if (child)
        atomic_compare_exchange_strong(&node->children[path % TRIE_FAN], &none, child);
    return child_of(recording, node, path);
}

static void note_use(struct recording *recording, const struct live_node *root)
{
    const struct live_node *roots = recording_at(recording, recording->live_roots);
    uint64_t bit = live_group_of((size_t)(root - roots), recording->live_root_bits);
    if (UNLIKELY(!(atomic_load_explicit(&recording->live_groups_used, memory_order_relaxed) & bit)))
        atomic_fetch_or(&recording->live_groups_used, bit);
}

struct live_slot live_claim(struct recording *recording, uint64_t key, bool *was_present)
{
    struct live_slot slot = live_find(recording, key);
    *was_present = slot.key != NULL;
    struct live_node *node = root_for(recording, key);
    note_use(recording, node);
    for (uint64_t path = hash_seed(key); !slot.key && node; path >>= TRIE_FAN_BITS) {
        slot = reserve_in(node);
        if (!slot.key) {
            struct live_node *child = child_of(recording, node, path);
            node = child ? child : grow_child(recording, node, path);
        }
    }
    return slot;
}

static void visit_tree(struct recording *recording, struct live_node *node, live_visitor *visit,
                       void *context)
{
    for (size_t i = 0; i < LIVE_SLOTS; i++) {
        uint64_t key = atomic_load_explicit(&node->keys[i], memory_order_acquire);
        if (key > LIVE_KEY_RESERVED)
            visit(context, slot_of(node, i), key);
    }
    for (uint64_t i = 0; i < TRIE_FAN; i++) {
        struct live_node *child = child_of(recording, node, i);
        if (child)
            visit_tree(recording, child, visit, context);
    }
}

void live_visit(struct recording *recording, live_visitor *visit, void *context)
{
    struct live_node *roots = recording_at(recording, recording->live_roots);
    for (size_t i = 0; recording->live_roots && i < (size_t)1 << recording->live_root_bits; i++)
        if (recording->live_groups_used & live_group_of(i, recording->live_root_bits))
            visit_tree(recording, &roots[i], visit, context);
}
