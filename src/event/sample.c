#include "event/sample.h"

#include <sys/prctl.h>

#include "base/sys.h"
#include "command/command.h"
#include "recording/sites.h"
#include "runtime/labels.h"
#include "runtime/splice.h"

/* A synthetic root may follow the frames that depth= allows. */
enum { EXTRA_FRAMES = 1 };

static THREAD_LOCAL struct {
    uint32_t recording_serial; /* of the recording that the next two are for */
    ref_t thread;
    pid_t tid;
    uint16_t suspensions;
    uint16_t new_sites;
} self;

void sampling_suspend(void)
{
    self.suspensions++;
    atomic_signal_fence(memory_order_seq_cst);
}

void sampling_unsuspend(void)
{
    atomic_signal_fence(memory_order_seq_cst);
    self.suspensions--;
}

bool sampling_is_suspended(void)
{
    return self.suspensions > 0;
}

struct lane *sample_begin(void)
{
    struct lane *lane = self.suspensions == 0 ? lane_enter() : NULL;
    if (!lane)
        return NULL;
    if (LIKELY(recording_is_running(lane->recording))) {
        if (LIKELY(lane_prepare_walk(lane, lane->recording->settings.depth + EXTRA_FRAMES)))
            return lane;
        lane_count(lane, COUNTER_SAMPLES_DROPPED, 1);
    }
    lane_leave(lane);
    return NULL;
}

static void add_root(struct lane *lane, enum synthetic_frame root)
{
    lane->scratch->frames[lane->depth++] = frame_make(MODULE_SYNTHETIC, root);
}

/* False for cstack=no, whose one stack is then in the lane already. */
static inline bool wants_stack(struct lane *lane)
{
    if (LIKELY(lane->recording->settings.stack_mode != CSTACK_NO))
        return true;
    lane->depth = 0;
    lane->stack_hash = 0;
    lane->has_repeated = false;
    lane->reached_root = false;
    add_root(lane, SYNTHETIC_NO_STACK);
    return false;
}

static inline struct walk walk_in(struct lane *lane)
{
    const struct recording_settings *settings = &lane->recording->settings;
    return (struct walk){
        .method = settings->stack_mode == CSTACK_FP ? WALK_FRAME_POINTER : WALK_DWARF,
        .scratch = &lane->scratch->walk,
        .frames = lane->scratch->frames,
        .capacity = settings->depth,
        .may_repeat = lane->has_repeated,
    };
}

static inline void keep_walk(struct lane *lane, const struct walk *walk, bool lacks_mark)
{
    lane->depth = walk->count;
    lane->reached_root = walk->end == WALK_END_ROOT;
    lane_count(lane, (enum counter)(COUNTER_WALK_END_ROOT + (int)walk->end), 1);
    if (UNLIKELY(walk->uretprobes > 0))
        lane_count(lane, COUNTER_URETPROBE_FRAMES, walk->uretprobes);
    if (UNLIKELY(lacks_mark)) {
        lane_count(lane, COUNTER_HOOK_PREFIX_NOT_FOUND, 1);
        add_root(lane, SYNTHETIC_HOOK_PREFIX_NOT_FOUND);
    } else if (UNLIKELY(walk->end == WALK_END_DEPTH_LIMIT)) {
        add_root(lane, SYNTHETIC_TRUNCATED);
    } else if (UNLIKELY(walk->count == 0)) {
        add_root(lane, SYNTHETIC_NO_STACK);
    }
    uint64_t last_hash = lane->stack_hash;
    if (!walk->is_repeat)
        lane->stack_hash = hash_stack(lane->scratch->frames, lane->depth);
    lane->has_repeated = lane->stack_hash == last_hash;
}

/* A hook may be running in a handler of the host's, which the splice learns from the walk. */
static inline void walk_hook(struct lane *lane, struct walk *walk)
{
    bool is_spliced = UNLIKELY(splice_is_needed(lane)) &&
                      splice_begin(lane, walk, sample_tid(lane), PROFILER_IN_CALL);
    walk_from_hook(walk);
    if (UNLIKELY(is_spliced))
        splice_end(walk);
}

void sample_walk_hook(struct lane *lane)
{
    if (!wants_stack(lane))
        return;
    struct walk walk = walk_in(lane);
    walk_hook(lane, &walk);
    keep_walk(lane, &walk, !walk.met_mark);
}

void sample_walk_signal(struct lane *lane, const void *context)
{
    if (!wants_stack(lane))
        return;
    struct walk walk = walk_in(lane);
    bool is_spliced =
        splice_is_needed(lane) && splice_begin(lane, &walk, sample_tid(lane), PROFILER_IN_SIGNAL);
    walk_from_signal(&walk, context);
    if (is_spliced)
        splice_end(&walk);
    keep_walk(lane, &walk, false);
}

bool sample_walk_blocked(struct lane *lane, pid_t tid, struct task_place place, uint64_t cpu_ns)
{
    lane->blocked_tid = tid;
    if (!wants_stack(lane))
        return true;
    struct walk walk = walk_in(lane);
    bool is_spliced =
        splice_is_needed(lane) && splice_begin(lane, &walk, tid, PROFILER_ON_OTHER_THREAD);
    walk_blocked_thread(&walk, place.pc, place.sp);
    if (is_spliced)
        splice_end(&walk);
    uint64_t after_ns;
    if (!task_cpu_ns(tid, &after_ns) || after_ns != cpu_ns)
        return false;
    keep_walk(lane, &walk, false);
    return true;
}

/* With no stack or a very short one to keep, a few frames must still be looked at. */
static NOINLINE bool is_nested_allocation(struct lane *lane)
{
    enum { FRAMES_IN_AN_ALLOCATOR = 16 };
    if (!lane_prepare_walk(lane, FRAMES_IN_AN_ALLOCATOR))
        return false;
    struct walk walk = walk_in(lane);
    walk.capacity = FRAMES_IN_AN_ALLOCATOR;
    walk.may_repeat = false;
    walk.stop_if_nested = true;
    walk_from_hook(&walk);
    return walk.nested;
}

bool sample_walk_allocation(struct lane *lane)
{
    enum { SHORT_DEPTH = 16 };
    const struct recording_settings *settings = &lane->recording->settings;
    if (UNLIKELY(settings->stack_mode == CSTACK_NO || settings->depth < SHORT_DEPTH) &&
        is_nested_allocation(lane))
        return false;
    if (!wants_stack(lane))
        return true;
    struct walk walk = walk_in(lane);
    walk.stop_if_nested = true;
    walk_hook(lane, &walk);
    if (walk.nested)
        return false;
    keep_walk(lane, &walk, !walk.met_mark);
    return true;
}

static void refresh_thread_name(struct recording *recording, ref_t thread)
{
    struct thread_entry *entry = recording_at(recording, thread);
    if (thread)
        SYS_CALL(SYS_prctl, PR_GET_NAME, entry->name);
}

static NOINLINE void introduce_thread(struct recording *recording)
{
    self.tid = sys_gettid();
    self.thread = recording_thread(recording, self.tid);
    refresh_thread_name(recording, self.thread);
    atomic_signal_fence(memory_order_seq_cst);
    self.recording_serial = (uint32_t)recording->serial;
}

ref_t sample_thread(struct lane *lane)
{
    if (UNLIKELY(self.recording_serial != (uint32_t)lane->recording->serial))
        introduce_thread(lane->recording);
    return self.thread;
}

pid_t sample_tid(struct lane *lane)
{
    sample_thread(lane);
    return self.tid;
}

/* At a new stack. Threads name themselves after they start, and a few again later. */
static bool should_look_at_name(void)
{
    enum { SITES_BETWEEN_LOOKS = 32 };
    self.new_sites++;
    return self.new_sites < SITES_BETWEEN_LOOKS || self.new_sites % SITES_BETWEEN_LOOKS == 0;
}

/* `query` has its identity, but for `reached_root`. */
ALWAYS_INLINE struct site_entry *site_for(struct lane *lane, struct site_query *query,
                                          bool is_own_thread)
{
    query->identity.reached_root = lane->reached_root;
    query->frames = lane->scratch->frames;
    query->depth = lane->depth;
    query->stack_hash = lane->stack_hash;
    lane_count(lane, COUNTER_SAMPLES_TOTAL, 1);
    struct site_entry *site = site_find(lane->recording, query);
    if (LIKELY(site))
        return site;
    if (is_own_thread && should_look_at_name())
        refresh_thread_name(lane->recording, query->identity.thread);
    return site_add(lane->recording, query);
}

struct site_entry *sample_site(struct lane *lane, enum event_kind event, enum activity activity,
                               ref_t peer)
{
    struct site_query query = {.identity = {.thread = sample_thread(lane),
                                            .labels = labels_of_own_thread(lane),
                                            .peer = peer,
                                            .event = (uint8_t)event,
                                            .activity = (uint8_t)activity}};
    return site_for(lane, &query, true);
}

struct site_entry *sample_site_of(struct lane *lane, enum event_kind event, enum activity activity,
                                  ref_t thread)
{
    struct site_query query = {.identity = {.thread = thread,
                                            .labels = labels_of_thread(lane, lane->blocked_tid),
                                            .event = (uint8_t)event,
                                            .activity = (uint8_t)activity}};
    return site_for(lane, &query, false);
}
