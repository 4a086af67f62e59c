# Reads without a system call.
expect "the tests of fast reads" 'test result: ok\. 7 passed' \
    env EVC_REQUIRE_KERNEL=1 EVC_REQUIRE_PMU=1 EVC_REQUIRE_FAST=1 pmu fast_reads --test-threads 1

# An instruction takes one nanosecond here, so this is a count and no timing.
overhead >log 2>&1
cat log
expect_not "a group of four needs no system call" 'note' cat log
case $CHIP in
*lake) ;;
*) expect "and at most 250 instructions" '^fast: (1?[0-9]?[0-9]|2[0-4][0-9]|250) ns' cat log ;;
esac
