/* The refusals that a test cannot bring about: Yama's setting is the whole machine's. */
#include <errno.h>

#include "cli/inject/refusal.h"
#include "support/unit.h"

static const struct {
    struct denial denial;
    const char *advice;
} denials[] = {
    {{.yama_scope = 1, .is_same_user = true}, "sysctl kernel.yama.ptrace_scope=0"},
    {{.yama_scope = 2, .is_same_user = true}, "CAP_SYS_PTRACE"},
    {{.yama_scope = 3, .has_capability = true}, "hookprof run"},
    {{.yama_scope = 1}, "another user"},
    {{.has_capability = true}, "SELinux"},
    {{.is_same_user = true}, "not dumpable"},
};

START_TEST(a_denial_names_its_cause)
{
    struct error error;
    ck_assert_int_eq(explain_denial(&denials[_i].denial, &error), -EPERM);
    ck_assert_msg(strstr(error.message, denials[_i].advice), "%s", error.message);
}

START_TEST(strict_seccomp_cannot_be_overruled)
{
    struct inject_target target = {.despite_seccomp = true};
    struct error error;
    ck_assert_int_eq(refuse_thread(&target, &(struct thread_status){.seccomp_mode = 1}, &error),
                     -EPERM);
    ck_assert_ptr_nonnull(strstr(error.message, "strict seccomp"));
}

START_TEST(a_shadow_stack_is_refused)
{
    struct thread_status status = {.has_shadow_stack = true};
    struct error error;
    ck_assert_int_eq(refuse_thread(&(struct inject_target){0}, &status, &error), -ENOEXEC);
    ck_assert_ptr_nonnull(strstr(error.message, "hookprof run"));
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, a_denial_names_its_cause, 0, COUNT_OF(denials));
    tcase_add_test(tests, strict_seccomp_cannot_be_overruled);
    tcase_add_test(tests, a_shadow_stack_is_refused);
}
