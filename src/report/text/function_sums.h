/* What each function has of a view, by itself and with its callees.
 * Not for hooks or signal handlers. */
#ifndef REPORT_FUNCTION_SUMS_H
#define REPORT_FUNCTION_SUMS_H

#include "report/selection.h"

struct function_sum {
    size_t last_row; /* plus one; so that recursion counts a row once */
    struct profile_amount total;
    struct profile_amount self;
    uint64_t self_value;
    const char *name;
};

typedef VECTOR(struct function_sum) function_sums;

/* One sum for each name, in the order of their first appearance. */
function_sums function_sums_of(const struct selection *selection, enum view view);

#endif
