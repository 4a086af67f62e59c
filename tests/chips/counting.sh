# Counts against the chip's true rates, and the states of incomplete counts.

# field KEY: its value in the first row of `stat -j` on standard input.
field() { sed -n "s/.*\"$1\" : \"\{0,1\}\([^\",}]*\).*/\1/p" | head -n 1; }
values() { sed -n 's/.*"counter-value" : "\([^"]*\)".*/\1/p'; }
repeated() { yes "$1" | head -n "$2" | paste -sd,; }
# spent CPU: the nanoseconds that the runs of `work` in ./log spent there.
spent() { awk -v cpu="$1" '/^work:/ { sum += $(cpu + 2) } END { print sum * 1e6 }' log; }

# Branches are 1 + 0xc4 % 97 in 1,000 cycles on Intel, and 1 + 0xc2 % 97 on AMD. CPU 2 of a hybrid chip is small.
case $CHIP in
amd*) branches=0.001 small=2 ;;
*lake) branches=0.003 small=1 ;;
*) branches=0.003 small=2 ;;
esac

# `work` reports the time before `main` as spent on the first CPU that it is given. taskset makes that true.
taskset 1 evc stat -j --hybrid-merge -e cycles work 0:40 2:40 >log 2>&1
near "cycles on two CPUs" "$(values <log)" "2 * $(spent 0) + $small * $(spent 2)" 3
expect "are exact" '"state" : "exact"' cat log

expect_not "a shell's counts are whole" 'lower bound|set-user-id|>=' evc stat sh -c 'work 0:60; true'

# The kernel loses the time enabled of an event that is multiplexed out when its task exits.
evc stat -j --hybrid-merge -e "$(repeated branches 16)" sh -c 'work 2:100; true' >log 2>&1
for value in $(values <log | sort -n | sed -n '1p; $p'); do
    near "a child's multiplexed branches" "$value" "$branches * $small * $(spent 2)" 10
done
expect_not "are estimates" '"exact"' cat log
evc stat -j --hybrid-merge -e "$(repeated branches 10)" sh -c 'for i in 1 2 3 4 5 6 7 8; do work 1:8; done' >log 2>&1
# An event that was never scheduled is reported as such.
near "the branches of many short children" "$(values <log | grep -v counted | sort -n | head -n 1)" "$branches * 2 * $(spent 1)" 15

case $CHIP in
alderlake | sapphirerapids)
    taskset 1 evc stat -x, -e '{instructions,slots},faults,topdown-retiring' work 0:50 >log 2>&1
    slots=$(grep -m1 'slots' log | cut -d, -f1)
    near "slots" "$slots" "12 * $(spent 0)" 5
    near "retiring" "$(grep -v atom log | grep -m1 retiring | cut -d, -f1)" "$slots * 102 / 255" 1
    taskset 1 evc stat -x, -e r538000 work 0:50 >log 2>&1
    near "a topdown metric with control bits" "$(grep -m1 ',r538000,' log | cut -d, -f1)" "12 * $(spent 0) * 102 / 255" 5
    ;;
esac

# The rest does not depend on the chip, and is slow on one.
if [ "$CHIP" = alderlake ]; then
    online=/sys/devices/system/cpu/cpu3/online
    echo 0 >$online
    evc stat -j -a --hybrid-merge -e cycles sh -c "echo 1 >$online; sleep 0.3" >log 2>&1
    expect "a small core that comes online" '"state" : "partial".*CPUs 3 counted for only part' cat log

    # CPU 3 is small, and comes online after the task's events were opened.
    echo 0 >$online
    evc stat -j -e cycles sh -c "echo 1 >$online; work 3:100" >log 2>&1
    expect "its time is not the big cores'" '"cpu_atom/cycles/"[^}]*"state" : "exact".*"cpu_core/cycles/"[^}]*"exact"' cat log

    evc stat -e cycles -M cycles_frequency work 0:90 2:10 >log 2>&1
    near "the rate beside a metric's event" "$(sed -n 's/.* cycles  *# *\([0-9.]*\) GHz$/\1/p' log)" 1.9 5

    evc stat -j -e power/energy-pkg/ -M package_power,insn_per_cycle work 0:100 >log 2>&1
    near "a package's power beside a task's events" "$(grep package_power log | field metric-value)" 50 5
    expect "only the package's rows are the system's" '^[^c]*power/energy-pkg/[^c]*$' sh -c 'grep system-wide log | grep -o "event. : [^,]*"'

    freeze=/sys/bus/event_source/devices/cpu_core/freeze_on_smi
    echo 0 >$freeze
    evc stat --smi-cost -a sh -c 'kill -QUIT $PPID; exec sleep 5' >log 2>&1
    expect "freeze_on_smi is restored after a signal" "^0 .*smi" sh -c "cat $freeze log"
fi

if [ "$CHIP" = cascadelakex ]; then
    paranoid 1
    expect "both threads of a core need level 0" 'paranoid=0' as_user 'evc stat -e cpu/event=0x3c,any=1/ true'
    paranoid 0
    expect "which is enough" '^[1-9][0-9]*,' as_user 'evc stat -x, -e cpu/event=0x3c,any=1/ true'
fi
