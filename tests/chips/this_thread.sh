# User-space reads with rdpmc. Tests for features that the chip lacks are left out by name, and any other skip fails.
case $CHIP in
alderlake | meteorlake | lunarlake) passed=7 lacking= ;;
icelakex | sapphirerapids | graniterapids) passed=6 lacking='--skip core_type' ;;
*) passed=5 lacking='--skip core_type --skip topdown' ;;
esac
expect "the tests of fast reads" "test result: ok\\. $passed passed" \
    env EVC_REQUIRE_KERNEL=1 EVC_REQUIRE_PMU=1 EVC_REQUIRE_FAST=1 pmu fast_reads --test-threads 1 $lacking

# An instruction takes one nanosecond here, so the time is an instruction count.
overhead >log 2>&1
cat log
expect_not "a group of four needs no system call" 'note' cat log
case $CHIP in
*lake) ;;
*) expect "and at most 250 instructions" '^fast: (1?[0-9]?[0-9]|2[0-4][0-9]|250) ns' cat log ;;
esac
