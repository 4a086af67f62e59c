# Reads without a system call, which the kernel allows only if it is told to.
export EVC_REQUIRE_KERNEL=1 EVC_REQUIRE_PMU=1
expect "without leave, counts come from the kernel" ' 0 of [0-9]+ reads were fast.*1 passed' \
    pmu --nocapture a_fast_read_lies
echo 1 >/proc/sys/kernel/perf_user_access
expect "the tests of fast reads" 'test result: ok\. 7 passed' env EVC_REQUIRE_FAST=1 pmu fast_reads --test-threads 1
echo 0 >/proc/sys/kernel/perf_user_access
