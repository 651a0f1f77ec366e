#include "report/resolve/mark.h"

#include "recording/recording.h"
#include "report/resolve/resolve.h"

static size_t mark_size(size_t site_count)
{
    return sizeof(struct mark) + site_count * sizeof(struct site_sums);
}

struct mark *mark_new(struct arena *arena, const struct recording *header, size_t site_capacity)
{
    struct mark *mark = arena_array(arena, 1, mark_size(site_capacity));
    mark->start_ns = header->start_ns;
    mark->site_capacity = site_capacity;
    for (int counter = 0; counter < COUNTER_COUNT; counter++)
        mark->counters[counter] = recording_counter(header, (enum counter)counter);
    return mark;
}

void mark_add_site(struct mark *mark, struct site_sums sums)
{
    if (mark->site_count < mark->site_capacity)
        mark->sites[mark->site_count++] = sums;
}

struct bytes mark_bytes(const struct mark *mark)
{
    return (struct bytes){(const uint8_t *)mark, mark_size(mark->site_count)};
}

uint64_t mark_log_position(struct bytes mark)
{
    return mark.size > 0 ? ((const struct mark *)mark.data)->log_position : 0;
}

struct baseline baseline_from(struct arena *arena, struct bytes mark,
                              const struct recording *header)
{
    static const struct mark none;
    struct baseline baseline = {.mark = (const struct mark *)mark.data};
    if (mark.size == 0 || baseline.mark->start_ns != header->start_ns)
        baseline.mark = &none;
    for (uint32_t i = 0; i < baseline.mark->site_count; i++)
        index_map_intern(arena, &baseline.index_of_site, baseline.mark->sites[i].site, i);
    return baseline;
}

struct site_sums baseline_subtract(const struct baseline *baseline, struct site_sums now)
{
    uint32_t index = index_map_find(&baseline->index_of_site, now.site);
    if (index == NO_INDEX)
        return now;
    const struct site_sums *then = &baseline->mark->sites[index];
    now.added = amount_minus(now.added, then->added);
    now.socket_bytes -= min_u64(now.socket_bytes, then->socket_bytes);
    now.failed_calls -= min_u64(now.failed_calls, then->failed_calls);
    return now;
}
