# `evc compare` against the chip's true rates, and the benchmark gate of docs/recipes.md.
# change KEY: its value in the change of instructions in ./log.
change() { grep '"against".*"instructions"' log | sed "s/.*\"$1\":\"\{0,1\}\([^,\"]*\).*/\1/"; }

if [ "$CHIP" = alderlake ] && [ "$KERNEL" != 6.1 ]; then
    # A millisecond is 3 million instructions on a big core and 0.75 million on a small one. So the second task has 3
    # million more, which are 2% of the first's 148 million and its start. The step 0:0 keeps the time before `main` out
    # of the other steps, and taskset spends that time on one core type.
    taskset 1 evc compare --json -r 10 'work 0:0 0:40 2:37' 'work 0:0 0:41 2:37' >log
    old=$(grep -m1 '"statuses"' log | sed 's/.*"measure":"instructions"[^}]*"mean":\([0-9.e+]*\).*/\1/')
    near "the instructions of both core types are summed" "$old" 150e6 3
    expect "ten rounds find 2% more" '^higher $' change verdict
    expect "and the interval holds the truth" '^1 $' \
        awk "BEGIN { truth = 3e6 / $old; print $(change low) <= truth * 1.01 && truth * 0.99 <= $(change high) }"
    expect_not "every count is exact" '"state":"(estimated|partial|never)' grep -o '"measure":"[cib][^}]*"mean"' log

    status() { taskset 1 "$@" 2>&1; echo "status $?"; }
    expect "a gate that passes" 'instructions:u.*status 0' status instruction-gate 'work 0:0 0:20' 'work 0:0 0:20'
    expect "a gate that fails" 'higher.*status 3' status instruction-gate 'work 0:0 0:20' 'work 0:0 0:24'
fi
