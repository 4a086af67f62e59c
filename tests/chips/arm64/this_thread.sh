# User-space reads, which an Arm kernel allows only if kernel.perf_user_access is 1.
export EVC_REQUIRE_KERNEL=1 EVC_REQUIRE_PMU=1
expect "with perf_user_access off, reads use the system call" ' 0 of [0-9]+ reads were fast.*1 passed' \
    pmu --nocapture a_fast_read_lies
echo 1 >/proc/sys/kernel/perf_user_access
expect "the tests of fast reads" 'test result: ok\. 5 passed' \
    env EVC_REQUIRE_FAST=1 pmu fast_reads --test-threads 1 --skip core_type --skip topdown
echo 0 >/proc/sys/kernel/perf_user_access
