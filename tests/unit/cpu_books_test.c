/* The books of CPU time when a timer's first signal is put off. */
#include "event/timer/cpu.h"
#include "event/timer/timer.h"
#include "support/unit.h"

START_TEST(the_first_signal_stands_for_every_tick_that_was_due_before_it)
{
    const uint64_t periods_ns[] = {10000, 1000000, 3000000, 10000000};
    const uint64_t quiet_ns = _i * UINT64_C(5000000);
    for (size_t i = 0; i < 1000; i++) {
        uint64_t period_ns = timer_settings.period_ns = periods_ns[i % COUNT_OF(periods_ns)];
        struct timed_thread thread = {0};
        uint64_t signal_ns = cpu_restart_ticks(&thread, quiet_ns);
        ck_assert_uint_gt(signal_ns, quiet_ns);
        ck_assert_uint_le(signal_ns, quiet_ns + period_ns);
        ck_assert_uint_le(thread.first_tick_ns, period_ns);
        ck_assert(cpu_note_ticks(&thread, 1));
        ck_assert_uint_eq(thread.first_tick_ns + (cpu_claim_ticks(&thread) - 1) * period_ns,
                          signal_ns);
    }
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, the_first_signal_stands_for_every_tick_that_was_due_before_it, 0, 2);
}
