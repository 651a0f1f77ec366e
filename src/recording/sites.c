#include "recording/sites.h"

#include "base/hash.h"
#include "recording/modules.h"
#include "recording/trie.h"

enum { THREADS_ALWAYS_TOLD_APART = 64 };

static bool add_modules(struct recording *recording, const frame_t *frames, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++) {
        module_id module = frame_module(frames[i]);
        bool is_repeat = i > 0 && module == frame_module(frames[i - 1]);
        if (!is_repeat && !recording_add_module(recording, module))
            return false;
    }
    return true;
}

static ref_t intern_segment(struct recording *recording, ref_t outer, const frame_t *frames,
                            uint32_t count)
{
    uint64_t key =
        hash_word(hash_word(hash_seed(ENTRY_SEGMENT), outer), frames_hash(frames, count));
    ref_t found = trie_find(recording, key);
    if (found || !add_modules(recording, frames, count))
        return found;
    size_t size = count * sizeof *frames;
    struct segment_entry *draft = trie_draft(recording, key, ENTRY_SEGMENT, sizeof *draft + size);
    if (!draft)
        return 0;
    draft->entry.count = (uint16_t)count;
    draft->entry.link = outer;
    memcpy(draft->frames, frames, size);
    return trie_publish(recording, &draft->entry);
}

static ref_t intern_stack(struct recording *recording, const frame_t *frames, uint32_t depth)
{
    ref_t segment = 0;
    do {
        uint32_t count = (uint32_t)min_u64(depth, SEGMENT_FRAMES);
        depth -= count;
        segment = intern_segment(recording, segment, frames + depth, count);
    } while (segment && depth > 0);
    return segment;
}

static ref_t publish_site(struct recording *recording, const struct site_query *query)
{
    uint64_t stack_hash =
        query->stack_hash ? query->stack_hash : frames_hash(query->frames, query->depth);
    uint64_t key = site_key(query->identity, stack_hash);
    ref_t found = trie_find(recording, key);
    if (found)
        return found;
    ref_t stack = intern_stack(recording, query->frames, query->depth);
    struct site_entry *draft = stack ? trie_draft(recording, key, ENTRY_SITE, sizeof *draft) : NULL;
    if (!draft)
        return 0;
    draft->entry.link = stack;
    draft->identity = query->identity;
    return trie_publish(recording, &draft->entry);
}

struct site_entry *site_add(struct recording *recording, const struct site_query *query)
{
    atomic_store_explicit(&recording->has_samples, true, memory_order_relaxed);
    ref_t site = publish_site(recording, query);
    if (!site) {
        recording_count(recording, COUNTER_STACKS_OVERFLOWED, 1);
        site = recording->overflow_sites[query->identity.event];
    }
    return recording_at(recording, site);
}

void sites_init(struct recording *recording)
{
    const frame_t overflow = frame_make(MODULE_SYNTHETIC, SYNTHETIC_OVERFLOW);
    for (int event = 0; event < EVENT_KIND_COUNT; event++) {
        struct site_query query = {{.event = (uint8_t)event}, .frames = &overflow, .depth = 1};
        recording->overflow_sites[event] = publish_site(recording, &query);
    }
}

static uint64_t thread_key(pid_t tid)
{
    return hash_word(hash_seed(ENTRY_THREAD), (uint64_t)tid);
}

ref_t recording_find_thread(struct recording *recording, pid_t tid)
{
    return trie_find(recording, thread_key(tid));
}

ref_t recording_thread(struct recording *recording, pid_t tid)
{
    uint64_t key = thread_key(tid);
    ref_t found = trie_find(recording, key);
    if (found)
        return found;
    if (!recording->settings.splits_all_threads &&
        atomic_load(&recording->thread_count) >= THREADS_ALWAYS_TOLD_APART)
        return 0;
    struct thread_entry *draft = trie_draft(recording, key, ENTRY_THREAD, sizeof *draft);
    if (!draft)
        return 0;
    draft->tid = (uint32_t)tid;
    atomic_fetch_add(&recording->thread_count, 1);
    return trie_publish(recording, &draft->entry);
}
