# A Cortex-A76 with a PMU.
expect "the hardware tests" 'test result: ok\. 6 passed' env EVC_REQUIRE_PMU=1 EVC_REQUIRE_KERNEL=1 pmu counting::
expect "the default events" 'cycles .*instructions .*insn per cycle' evc stat spin 1000000
expect "a group that never runs" 'not counted.*can only use counters 0-5' \
    evc stat -a -e '{r8,r8,r8,r8,r8,r8,r8}' spin 1000000
expect "a probe" 'does not fit +does not fit' evc check --probe '{r8,r8,r8,r8,r8,r8,r8}'
evc record -o cycles.data -e cycles spin 100000000
expect "the hot function" '9[0-9]\.[0-9]+% +\[\.\] hot' hottest cycles.data
