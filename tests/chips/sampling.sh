# `evc record` under the real drivers. tests/lab/calls.c has the truth that perf must decode from each file.
samples() { perf script -i "$1" -F event 2>/dev/null | wc -l; }

evc record -q -o period.data -e cycles -c 4000000 taskset -c 0 work 0:100 >/dev/null
near "a sample each 4 million cycles, at two a nanosecond" "$(samples period.data)" 50 10

expect "the default event" 'evc record: [0-9]+ samples' evc record -o default.data true
if [ "$CHIP" != amdzen4 ]; then
    expect "a group at the most precision" 'evc record: [0-9]+ samples' evc record -e '{cycles,branches}:P' true
    expect "a precise group that one member samples" 'evc record: [0-9]+ samples' \
        evc record -e '{cycles,instructions}:SP' true
    expect "data addresses and weights" 'evc record: [0-9]+ samples' evc record -d -W -k mono -e cycles:pp true
fi

# called FILE: how often the trace in it has `main` call each function, on each CPU.
called() {
    perf script -i "$1" --itrace=ce -F comm,cpu,flags,ip,sym,addr 2>&1 |
        awk '/ call .*=>/ { print $1, $2, $(NF - 3), $NF; next } /error/' | sort | uniq -c | xargs
}

if [ "$CHIP" = alderlake ] && [ "$KERNEL" != 6.1 ]; then
    evc record -q -o aux.data --aux-sample 8192 -e '{intel_pt//,cpu_core/cycles/}:u' true
    expect "a size behind --aux-sample" 'aux_sample_size: 8192' perf evlist -v -i aux.data

    # 36 ms have 38 samples, and each holds the trace up to the call of the sampled function. The period does not divide
    # the kernel's 4 ms tick, in which a sample has no function.
    evc record -q -o aux.data --aux-sample -c 700001 -e '{intel_pt//,cpu_atom/cycles/}:u' calls 2:600 >/dev/null
    near "AUX samples decode" "$(perf script -i aux.data --itrace=be -F comm,event,flags,ip,sym,addr |
        awk '/ call .*=>/ { last = $NF } /cycles/ { n += $NF == last; last = "" } END { print n + 0 }')" 38.5 12

    # The trace is five times as long as its area.
    expect_not "a trace without gaps" 'gaps' evc record -z -o trace.data -m 64,16 -e intel_pt//u calls 0:20 2:1700
    expect "has every call on its CPU" "^$(for cpu in '20 calls .000.' '1700 calls .002.'; do
        printf "$cpu main %s\\n" half sixth third; done | xargs) \$" called trace.data

    evc record -q -o snapshot.data -S -m ,1 -e intel_pt/psb_period=0/u --filter 'filter third @ /bin/calls' calls 2:500 >/dev/null
    expect "a snapshot of a filtered trace" '^ *[0-9]{2,3} third $' \
        sh -c "perf script -i snapshot.data --itrace=be -F flags,ip,sym,addr | awk '/tr strt/ { print \$NF }' | uniq -c"
fi

case $CHIP in alderlake | sapphirerapids)
    # The kernel refuses this event without a `mem-loads-aux` before it.
    [ "$CHIP" = alderlake ] && pmu=cpu_core || pmu=cpu
    set -- $(evc record -q -o loads.data -d -W -c 1009 -e "$pmu/mem-loads,ldlat=30/P" calls 0:200)
    loads() {
        perf script -i loads.data -F ip,sym,addr,data_src,weight | grep -E ' (half|third|sixth)$' |
            awk -F'|' '{ split($1, first, " "); n = split($NF, last, " "); print last[n], first[1], $3, last[n - 2] }' | sort -u
    }
    expect "precise loads, with address, source and latency" \
        "^half $7 LVL L2 hit 40 sixth $9 LVL RAM hit 300 third $8 LVL L3 hit 90 \$" loads
    ;;
esac
