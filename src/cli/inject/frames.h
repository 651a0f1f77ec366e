/* Whose code is on the stack of another process's thread, by the agent's own unwinder.
 * For the command only, whose code map it takes over. */
#ifndef CLI_INJECT_FRAMES_H
#define CLI_INJECT_FRAMES_H

#include "cli/inject/cpu.h"
#include "cli/inject/survey.h"

enum { MOST_RUNS = 16 };

struct frames {
    enum role runs[MOST_RUNS]; /* leaf first, without repeats and without _start */
    size_t run_count;
    uint64_t caller; /* the pc of the innermost frame outside libc, or 0 */
    bool reached_root;
    bool met_signal_frame;
    uint64_t last_sp; /* how far the walk got */
};

/* Before the first walk with each survey. Returns 0 or -ENOMEM. */
int frames_prepare(const struct survey *survey);

/* Registers that are 0 in `context` count as unknown. */
void frames_walk(const struct survey *survey, const struct cpu_context *context,
                 struct frames *frames);

/* Whether a word in this part of a stack points at a signal trampoline; it may be a leftover. */
bool frames_may_hold_signal_frame(const struct survey *survey, uint64_t from, uint64_t to);

#endif
