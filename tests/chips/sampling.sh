# `evc record` under the real drivers. A chip writes no precise records, so those checks show only what opens.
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

if [ "$CHIP" = alderlake ]; then
    evc record -q -o aux.data --aux-sample 8192 -e '{intel_pt//,cpu_core/cycles/}:u' true
    expect "a size behind --aux-sample" 'aux_sample_size: 8192' perf evlist -v -i aux.data
fi
