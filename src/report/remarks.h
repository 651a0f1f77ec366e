/* What a reader must know to trust a report, as printable sentences that every format can show.
 * Not for hooks or signal handlers. */
#ifndef REPORT_REMARKS_H
#define REPORT_REMARKS_H

#include "report/selection.h"

struct remark {
    const char *text;
    bool is_trouble;
};

typedef VECTOR(struct remark) remark_list;

/* The main process's command line. */
const char *remark_on_program(const struct selection *selection);

/* Its pid, the duration and the events; "" for an imported profile. */
const char *remark_on_run(const struct selection *selection);

/* The filters in force, or "". */
const char *remark_on_filters(const struct selection *selection);

/* Whether the view's numbers are scaled up from samples, rather than a count of every call. */
bool view_is_estimated(const struct selection *selection, enum view view);

/* How to read a view's numbers, or "". */
const char *remark_on_view(const struct selection *selection, enum view view);

/* The same for a comparison of two sides. */
const char *remark_on_comparison(const struct selection *sides, enum view view);

/* Why a view may have nothing in it. */
const char *remark_on_empty_view(const struct selection *selection, enum view view);

/* The share of whole stacks, every loss and every warning. None for an imported profile. */
remark_list remarks_on_completeness(const struct selection *selection);

#endif
