# Each function's own metrics, against the truth of tests/workloads/loads.c and of the chip.
# value FUNCTION KEY: a number of that function in report.json.
value() { grep -F "\"name\":\"$1\"" report.json | head -1 | sed -n "s/.*\"$2\":\(-\?[0-9.]*\).*/\1/p"; }
# profile ARGUMENT...: records, and leaves the report in report.json. Reading the kernel's symbols would take seconds.
# evc stays on CPU 0, since the CPUs share a clock and its work on another CPU would be booked to the workload.
profile() { taskset 1 evc record -N --all-user "$@" 2>said && evc report --json >report.json || fail "evc record $*: $(cat said)"; }
ipc='ipc=instructions / cycles'
# An event that is not special rises by `1 + config % 97` in 1,000 cycles, times the load: 0xc5 by 4.
misses='misses=1000 * rc5 / cycles'

# A function gains or loses up to a sample each time that it runs, so shares are checked on one long round. The rate is
# not the default 4,000 Hz, at which every 16th sample can fall into the kernel's tick and so miss its function.
profile -F 4093 --topdown --define "$ipc" --define "$misses" -M ipc,misses loads 0 1 long
near "light's share of cycles" "$(value light share)" 1/2 5
near "plain's share of cycles" "$(value plain share)" 1/3 5
near "heavy's share of cycles" "$(value heavy share)" 1/6 5

# In short rounds, a metric would be far off if it took in the neighbouring functions' counts.
profile --topdown --define "$ipc" --define "$misses" -M ipc,misses loads 0 15
while read -r function load; do
    near "$function's own IPC" "$(value $function ipc)" "1.5 * $load" 2
    near "$function's own miss rate" "$(value $function misses)" "4 * $load" 2
    case $CHIP in
    # ex_ret_ops, 0xc1, rises by 97, and a cycle has 6 slots.
    amdzen4) near "$function's own share of retiring" "$(value $function retiring)" "9.7 * $load / 6" 2 ;;
    # The chip's shares of slots are the same at any load.
    alderlake | sapphirerapids) near "$function's share of retiring" "$(value $function tma_retiring)" 40 2 ;;
    esac
done <<'END'
light 0.5
plain 1
heavy 2
END
expect "perf reads the same file" ' [45][0-9]\.[0-9]+% [0-9.% ]*\[\.\] light ' perf report --stdio --sort symbol

# Two processes take turns on a CPU, and each has counts of its own.
profile --define "$ipc" loads 0 6 fork
if [ "$KERNEL" = 6.1 ]; then
    expect "an old kernel's limit, when recording" 'new threads and children are not sampled.*Linux 6.12' cat said
    expect "and in the report" 'new threads and children were not sampled' cat report.json
fi
near "a function's IPC beside a child" "$(value light ipc)" 0.75 2

if [ "$CHIP" = alderlake ]; then
    profile -a -F 2000 --define "$ipc" sh -c 'loads 0 4; loads 2 4'
    expect "each core type has its own values" '"core_type":"cpu_atom"[^}]*}[^}]*"ipc":0\.37[0-9]*},"name":"light"' cat report.json
    taskset 1 perf record --all-user -F 1021 -q -o perf.data sh -c 'loads 0 1 long; loads 2 1 long'
    evc report --json >report.json
    expect "perf's two events for cycles are one" '"events": \[ *\{[^}]*"name":"cycles:Pu?"[^}]*\}\} *\]' cat report.json
    near "and a function has its share of both" "$(value light share)" 0.5 10
fi

expect "a metric with too many events is refused" 'cannot be read in samples: the counters cannot hold its 9 events' \
    evc record --define 'all=r11 + r12 + r13 + r14 + r15 + r16 + r17 + r18 + r19' true
expect "so is one of a package" 'cannot be read in samples: it counts for a whole package' \
    evc record -a --define 'joules=power@energy\-pkg@ / cycles' true
