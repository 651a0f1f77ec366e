/* What every unit test program shares: a main function and a fresh arena for each test. */
#ifndef TESTS_UNIT_H
#define TESTS_UNIT_H

#include <check.h>
/* Check has a deprecated macro with the name of our function. */
#undef fail

#include "base/arena.h"

/* Defined by each test program: adds its tests with tcase_add_test. */
void add_tests(TCase *tests);

/* Empty at the start of each test. Running out of memory in it aborts the test. */
extern struct arena *test_arena;

#endif
