# The top-down table for people, the commands that it prints, and warnings about events that nobody typed.

# printed HEADING FILE: the command below a heading at the end of a table.
printed() { grep -A1 "$1" "$2" | tail -n 1; }
# Samples at a fixed rate beat against the rounds of `calls`, so any of its functions may come first.
hottest='function +[0-9.]+% [^%]* calls +(half|third|sixth) '
lines() { if [ "$2" = "$3" ]; then pass "$1: $2"; else fail "$1: $2, not $3"; fi; }

case $CHIP in
alderlake | sapphirerapids)
    evc stat --topdown calls 0:300 >one 2>&1
    expect "the table ends with the bottleneck in words" 'Bottleneck.*: tma_backend_bound 29\.8% .*usually helps' cat one
    expect "the command that goes deeper runs" 'tma_backend_bound .*<== +tma_core_bound .* tma_memory_bound' sh -c "$(printed 'go deeper' one)"
    expect "the vendor's event is sampled" 'evc record -e (cpu_core/)?topdown.backend_bound_slots' cat one
    expect "the command that finds the code runs" "$hottest" sh -c "$(printed 'find the code' one)"

    evc stat -o four --td-level 4 work 0:300 >/dev/null 2>&1
    expect "level 4 is folded" '-v shows [0-9]{2} more nodes' cat four
    expect "a node hangs below its own parent" 'tma_memory_bound +\(not measured\) .*tma_l1_bound .*tma_bad_speculation' \
        evc stat --topdown -M tma_memory_bound_group work 0:100

    evc stat -o short --td-level 4 true 2>warnings
    expect "groups that never ran lead to --no-multiplex" '^warning: this was never scheduled.*--no-multiplex' cat warnings

    evc stat -o cpus --td-level 2 -a -A work 0:20 >/dev/null
    lines "a line for each CPU" "$(grep -c '^ CPU[0-3] ' cpus)" 4
    evc stat -o intervals --td-level 2 -C 0 -I 50 --interval-count 3
    lines "a heading and a line for each interval" "$(grep -c . intervals)" 4
    ;;
amdzen4)
    evc stat --topdown calls 0:300 >one 2>&1
    expect_not "no arrow points at shares that do not add up" '<==' cat one
    expect "without the vendor's events, each function gets its shares" 'backend_bound.*(half|third|sixth)' sh -c "$(printed 'find the code' one)"
    ;;
esac

paranoid 2
as_user 'evc stat -ddd work 0:100' >plain 2>&1
expect_not "a plain user sees no excerpt of the default events" '\^|:W' cat plain
lines "warnings of missing privileges and missing events" "$(grep '^warning' plain | grep -vc 'never scheduled')" 3
as_user 'evc compare -r 2 true' >/dev/null 2>plain
expect "nor of those of a comparison" '^warning: [^^]*user space[^^]*$' cat plain

mkdir /sys/fs/cgroup/idle
expect "an idle cgroup has no divisor's formula" 'insn_per_cycle.*\(nothing ran\)' evc stat -M insn_per_cycle -G idle sleep 0.05
rmdir /sys/fs/cgroup/idle
