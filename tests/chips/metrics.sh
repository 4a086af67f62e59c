# Metrics against the chips' true rates.

# value NAME FILE [N]: the Nth value of a metric in the output of `stat -x,`.
value() {
    awk -F, -v name="$1" -v n="${3:-1}" '{ words = split($NF, word, " ") } word[words] == name && ++seen == n { print $(NF - 1) }' "$2"
}
groups() { evc parse --json "$@" | grep -o '"leader":[0-9]*' | sort -u | wc -l; }
at_most() { if [ "$2" -le "$3" ]; then pass "$1: $2"; else fail "$1: $2 is over $3"; fi; }

evc stat -a -x, -o power -M package_power work 0:300
case $CHIP in
alderlake) near "package_power" "$(value package_power power)" 50 3 ;;
sapphirerapids | amdzen4) near "package_power of two packages" "$(value package_power power)" 100 3 ;;
esac

case $CHIP in
alderlake | sapphirerapids)
    evc stat -a -x, -o residency -M C2_Pkg_Residency,C6_Core_Residency,tma_info_system_power work 0:300 2>/dev/null
    near "a package's residency" "$(value C2_Pkg_Residency residency)" 25 3
    near "a core's residency" "$(value C6_Core_Residency residency)" 10 3
    [ "$CHIP" = alderlake ] && near "Intel's power formula" "$(value tma_info_system_power residency)" 50 3

    # 102, 76 and 51 of 255 slots. The formulas move the slots of dropped uops, under 2%, from frontend to speculation.
    evc stat -x, -o topdown --topdown --no-metric-only -C 0 work 0:100
    near "retiring" "$(value tma_retiring topdown)" "100 * 102 / 255" 2
    near "backend bound" "$(value tma_backend_bound topdown)" "100 * 76 / 255" 2
    near "frontend bound" "$(value tma_frontend_bound topdown)" "100 * 51 / 255" 10
    expect "the tree marks the bottleneck" 'tma_backend_bound +29\.8%  #{6}\.{14} ! <== +tma_core_bound' \
        evc stat --td-level 2 -C 0 work 0:50
    ;;
amdzen4)
    # Event 0xc1 rises by 1 + 0xc1 % 97 = 97 in 1,000 cycles, and a cycle has six slots.
    evc stat -x, -o topdown --topdown --no-metric-only work 0:100 2>/dev/null
    near "retiring" "$(value retiring topdown)" "100 * 97 / 6000" 5
    expect "shares that do not add up are marked" 'implausible' evc stat --topdown work 0:20
    ;;
esac

case $CHIP in
alderlake)
    evc stat -x, -o ipc -M insn_per_cycle work 0:100 2:50
    near "a task's IPC on small cores" "$(value insn_per_cycle ipc 1)" 0.75 1
    near "a task's IPC on big cores" "$(value insn_per_cycle ipc 2)" 1.5 1
    expect "time on the other core type is not multiplexing" '("metric-state" : "exact".*){2}' \
        evc stat -j -M insn_per_cycle work 0:30 2:30
    expect "strict mode takes a hybrid task's metrics" '0\.750 .*1\.50 ' evc stat --strict -M insn_per_cycle work 0:10 2:10
    expect "a clock counts on its metric's core type" ' (1\.000?|0\.99[0-9]) GHz.* (2\.00|1\.99) GHz' evc stat -M cycles_frequency work 0:200 2:200
    expect "a tree says how much time it is about" 'cpu_core \(7[3-6]\..% of the time\).*cpu_atom \(2[3-6]\.' evc stat --topdown work 0:90 2:30
    expect "a core type that the task never ran on has no value" 'did not run on .cpu_atom' \
        taskset 1 evc stat -M insn_per_cycle work 0:10
    ;;
sapphirerapids)
    expect "a formula for one CPU is marked for several" 'implausible: .*one whole CPU' evc stat -a -M tma_info_system_core_frequency work 0:20
    expect "and right for one" ' (2\.00|1\.99) +tma_info_system_core_frequency +[0-9]' evc stat -C 0 -M tma_info_system_core_frequency work 0:300
    expect "a vendor's constant is marked" 'implausible: nothing was counted' evc stat -M backend_cycles_idle,insn_per_cycle true
    at_most "groups for TopdownL3" "$(groups -M TopdownL3)" 12
    at_most "groups for TopdownL4" "$(groups -M TopdownL4)" 20
    expect_not "TopdownL4 has every value in 300 ms" '"none"|not counted|not supported|refuse|breaks up' \
        evc stat -j -M TopdownL4 work 0:300
    expect_not "--no-multiplex makes every count exact" '"(estimated|partial|never-scheduled)"' \
        evc stat -j --no-multiplex -M TopdownL3 work 0:10
    expect "a metric without its event spoils no other" '1\.50 .*insn_per_cycle' \
        evc stat -a -M memory_bandwidth_total,insn_per_cycle work 0:20

    freeze=/sys/bus/event_source/devices/cpu/freeze_on_smi
    echo 0 >$freeze
    expect "--smi-cost freezes the counters during the run only" '^1 .*smi_num.* 0 $' \
        sh -c "evc stat --smi-cost cat $freeze; cat $freeze"

    paranoid 2
    expect "a plain user gets the metrics that need no privilege" '1\.50 .*insn_per_cycle.*<no value> +tma_info_system_kernel_cpi' \
        as_user 'evc stat -M insn_per_cycle,tma_info_system_kernel_cpi,tma_info_system_cpus_utilized work 0:10'
    expect "groups shrink where another user holds counters" 'at most . counters.*~80\.00 +all ' \
        evc stat -a -o /dev/null -e '{r12e,r22e,r32e,r42e,r52e}:D' \
        evc stat --define 'all=80 + 0 * (r62e + r72e + r82e + r92e + ra2e)' work 0:50

    # Every 3 ms the event rates switch between normal and triple. Codes 0x12e and 0x22e rise by 12 and 74 in 1,000 cycles.
    others=$(for n in 3 4 5 6 7 8 9 a b c d e f; do printf 'r%s2e + ' $n; done)
    evc stat -x, -o phases --define 'ratio=1000 * r12e / r22e' --define "others=$others 0" work 0:3 0:3:300 x50
    near "a ratio from one group, under multiplexing" "$(value ratio phases)" "1000 * 12 / 74" 0.5
    expect "that ratio was multiplexed" ',[1-7][0-9]\.[0-9]*,[0-9.]*,ratio' cat phases
    ;;
esac

case $CHIP in
amdzen4)
    expect "a trial finds the free counters" 'cpu: 5 general ones ran at once, of 6 general \(the NMI watchdog' evc check
    echo 0 >/proc/sys/kernel/nmi_watchdog
    expect "and all without the watchdog" 'cpu: 6 general ones ran at once' evc check
    echo 1 >/proc/sys/kernel/nmi_watchdog
    ;;
sapphirerapids)
    expect "a trial finds the counters" 'cpu: 8 general ones ran at once' evc check

    # A KVM guest's sysfs. Event 0x2c2 rises by 1 + 0x2c2 % 97 = 28 in 1,000 cycles, and a cycle has six slots.
    events=/sys/bus/event_source/devices/cpu/events
    mkdir guest_events && cp $events/* guest_events && rm guest_events/slots guest_events/topdown-*
    mount --bind guest_events $events
    evc stat -x, -o topdown --topdown --no-metric-only -C 0 work 0:100 2>/dev/null
    near "retiring in a guest" "$(value tma_retiring topdown)" "100 * 28 / 6000" 5
    umount $events
    ;;
esac
