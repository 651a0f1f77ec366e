#include "report/text/function_sums.h"

#include "report/tally.h"

/* The sums of one location's frames, leaf first: a range of `sum_indexes`. */
struct sum_range {
    uint32_t start;
    uint32_t end; /* 0 until the location is met */
};

/* A location stands in hundreds of stacks, so its names are looked up only once. */
struct summer {
    const struct selection *selection;
    function_sums sums;
    struct index_map sum_of_name;
    VECTOR(uint32_t) sum_indexes;
    struct sum_range *range_of_location;
    frame_list frames;
};

static NOINLINE void meet_location(struct summer *summer, uint32_t location)
{
    struct arena *arena = summer->selection->arena;
    struct sum_range *range = &summer->range_of_location[location];
    selection_location_frames(summer->selection, &location, 1, &summer->frames);
    range->start = (uint32_t)summer->sum_indexes.count;
    for (size_t i = 0; i < summer->frames.count; i++) {
        struct shown_name name = summer->frames.items[i].name;
        uint32_t next = (uint32_t)summer->sums.count;
        uint32_t index = index_map_intern(arena, &summer->sum_of_name, name.hash, next);
        if (index == next)
            *VECTOR_PUSH(arena, &summer->sums) = (struct function_sum){.name = name.text};
        *VECTOR_PUSH(arena, &summer->sum_indexes) = index;
    }
    range->end = (uint32_t)summer->sum_indexes.count;
}

static struct function_sum *sum_at(const struct summer *summer, uint32_t position)
{
    return &summer->sums.items[summer->sum_indexes.items[position]];
}

static void add_row(struct summer *summer, size_t row_index)
{
    const struct profile *profile = summer->selection->profile;
    struct profile_row row = profile->rows.items[row_index];
    struct profile_stack stack = profile->stacks.items[profile->sites.items[row.site].stack];
    for (size_t i = 0; i < stack.depth; i++) {
        const struct sum_range *range = &summer->range_of_location[stack.locations[i]];
        if (range->end == 0)
            meet_location(summer, stack.locations[i]);
        for (uint32_t at = range->start; at < range->end; at++) {
            struct function_sum *sum = sum_at(summer, at);
            if (sum->last_row != row_index + 1)
                amount_add(&sum->total, &row.amount);
            sum->last_row = row_index + 1;
        }
    }
    struct function_sum *leaf = sum_at(summer, summer->range_of_location[stack.locations[0]].start);
    amount_add(&leaf->self, &row.amount);
    leaf->self_value = amount_value(&leaf->self, summer->selection->options->value);
}

function_sums function_sums_of(const struct selection *selection, enum view view)
{
    const struct profile *profile = selection->profile;
    struct summer summer = {
        .selection = selection,
        .range_of_location =
            ARENA_NEW(selection->arena, struct sum_range, profile->locations.count),
    };
    VECTOR_RESERVE(selection->arena, &summer.sums, profile->functions.count);
    for (size_t i = 0; i < profile->rows.count; i++)
        if (selection_has_row(selection, &profile->rows.items[i], view))
            add_row(&summer, i);
    return summer.sums;
}
