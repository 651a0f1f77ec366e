#include "unit.h"

#include <errno.h>
#include <stdlib.h>

/* Only a hang should reach it, even under a sanitizer on a busy machine. */
enum { TIMEOUT_SECONDS = 120 };

static struct arena arena;
struct arena *test_arena = &arena;

static void release_arena(void)
{
    arena_release(&arena);
}

int main(void)
{
    Suite *suite = suite_create(program_invocation_short_name);
    TCase *tests = tcase_create("all");
    tcase_set_timeout(tests, TIMEOUT_SECONDS);
    tcase_add_checked_fixture(tests, NULL, release_arena);
    add_tests(tests);
    suite_add_tcase(suite, tests);

    SRunner *runner = srunner_create(suite);
    srunner_run_all(runner, CK_ENV);
    int failed = srunner_ntests_failed(runner);
    srunner_free(runner);
    return failed == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
