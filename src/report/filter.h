/* The include=, exclude= and label= filters. Not for hooks or signal handlers. */
#ifndef REPORT_FILTER_H
#define REPORT_FILTER_H

#include "report/selection.h"

/* Whether `pattern` matches all of `text`. Only * and ? are special, because brackets and
 * backslashes are common in the names of frames. */
bool filter_matches(const char *pattern, const char *text);

/* For each site, whether it passes. Needs all of `selection` but `keeps_site`. */
bool *filter_sites(const struct selection *selection);

#endif
