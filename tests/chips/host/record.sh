# perf reads what evc recorded on this kernel.
evc record -o plain.data -e cpu-clock spin 1000000000
expect "the hot function" '9[0-9]\.[0-9]+% +\[\.\] hot' hottest plain.data

evc record -o dwarf.data -e cpu-clock:u --call-graph dwarf spin 200000000
expect "a call graph" 'hot\+0x.* main\+0x' perf script -i dwarf.data

evc record -o untimed.data -e cpu-clock/time=0/ spin 500000000
expect "samples without a time" '\[\.\] hot' hottest untimed.data

evc record -o trace.data -e syscalls:sys_enter_write dd if=/dev/zero of=/dev/null bs=291 count=1 status=none
expect "a tracepoint's fields" 'dd .*sys_enter_write.* count(: 0x0*123|=291)' perf script -i trace.data

evc record -o lossy.data -m 1 -e syscalls:sys_enter_write dd if=/dev/zero of=/dev/null count=200000 status=none
expect "lost samples" 'Total Lost Samples: [1-9]' perf report -i lossy.data --stdio

spin 1000000000000 &
running=$!
sleep 0.2
timeout --preserve-status --signal=INT 1 evc record -o running.data -e cpu-clock -p $running
expect "a running process, and Ctrl-C" '\[\.\] hot' hottest running.data
evc record -o all.data -a -e '{cpu-clock,faults}:S' sleep 0.3
expect "the whole system, with a group" 'spin .* hot\+0x' perf script -i all.data
kill $running

expect "a full disk is an error" 'samples could not be written.*cannot write' \
    sh -c 'ulimit -f 80; exec evc record -o full.data -e cpu-clock spin 20000000000'
expect "and leaves a readable file" '\[\.\] hot' hottest full.data

rm -rf .debug
cp "$(command -v spin)" rebuilt
evc record -q -N -o rebuilt.data -e cpu-clock ./rebuilt 300000000
expect "build ids" "$(readelf -n rebuilt | awk '/Build ID/ { print $3 }') .*rebuilt" perf buildid-list -i rebuilt.data
echo 'int main(void) { __asm__(".fill 4096, 1, 0x90"); }' | cc -x c -o rebuilt -
expect_not "a rebuilt program lends no symbols" '\[\.\] (hot|main)' hottest rebuilt.data

cp "$(command -v spin)" rebuilt
evc record -q -o before.data -e cpu-clock ./rebuilt 300000000
cp /bin/true rebuilt
expect "unless it is in the cache" '\[\.\] hot' hottest before.data

expect "sockets" '100\.00% +000 ' sh -c 'evc record -q -o socket.data -e cpu-clock taskset -c 0 spin 100000000; perf report -i socket.data --stdio --sort socket'
expect "a share of the time" '\[\.\] hot' perf report -i plain.data --stdio --time 10%/2
evc record -q -d -o data.data -e cpu-clock spin 100000000
expect "memory nodes" 'Trace Event Information' perf c2c report -i data.data --stdio

evc record -q --aio -z --sample-cpu --mmap-pages 1M --call-graph dwarf -o small.data -e cpu-clock:u spin 200000000
expect "compressed call graphs" 'hot\+0x.* main\+0x' perf script -i small.data
expect "the pipe format" '^ *[0-9a-f]+ hot $' \
    sh -c 'evc record -q -z3 -o - -e cpu-clock:u spin 200000000 | perf script -i - -F ip,sym | grep -m1 hot'
expect "with a tracepoint" 'echo .*sys_enter_write: .* count(: 0x0*3|=3)' \
    sh -c 'evc record -q -o - -e syscalls:sys_enter_write echo hi 2>/dev/null | perf script -i -'
evc record -q -o thread.data --per-thread --switch-events --user-regs=sp -e cpu-clock:u sh -c 'sleep 0.01; exec spin 100000000'
expect "a buffer for each thread, with switches and registers" 'SWITCH OUT.* hot .*SP:0x' \
    perf script -i thread.data --show-switch-events -F tid,ip,sym,uregs

evc record -q -o clock.data -k mono -e cpu-clock spin 100000000
expect "the time of day" "^ *$(date +%Y)-" perf script -F tod -i clock.data

# Eight writes make a round, and the first round has no samples.
for compression in -z0 -z; do
    unreadable=
    for write in $(seq 2 18); do
        rm -f killed.data
        strace -o /dev/null -e inject=pwrite64:signal=KILL:when="$write" evc record -q $compression -o killed.data \
            -e syscalls:sys_enter_write sh -c 'echo; sleep 0.3; echo; sleep 0.3; echo' >/dev/null 2>&1
        shown=$(perf script -i killed.data -F event 2>&1) || unreadable="$unreadable $write: $shown"
    done 2>/dev/null
    expect "a kill at any write, with $compression" '^readable .*sys_enter_write' echo "readable${unreadable:+?$unreadable} $shown"
done
