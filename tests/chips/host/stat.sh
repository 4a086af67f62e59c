# evc under the name perf against real perf, on the running kernel.
writes='dd if=/dev/zero of=/dev/null count=7 status=none'

for format in --big-num '-x;' -j; do
    like_perf $format -e task-clock,faults true
    like_perf $format -a -e '{cpu-clock,cs},duration_time' true
    like_perf $format -n true
    like_perf $format -D -1 -e task-clock true
    like_perf $format -C 0 -I 20 --interval-count 2 --summary -e cpu-clock
    like_perf $format -a -A -e cpu-clock,faults true
    like_perf $format -M page_faults_per_second true
    like_perf $format --metric-only -M page_faults_per_second true
    for place in socket die cluster cache core node; do
        like_perf $format -a --per-$place -e cpu-clock true
    done
    # With -a, since perf 7.3 has no CPUs_utilized for a plain command.
    like_perf $format -a true
done
like_perf -r 3 --table -e task-clock true
like_perf -r 2 '-x;' -e task-clock true
like_perf -r 2 -j -e task-clock true
like_perf -x ' :: ' -e faults true
like_perf '-x;' --summary -e faults true
like_perf '-x;' --summary --no-csv-summary -e faults true
like_perf '-x;' --hide-zero-events -e emulation-faults,faults true
like_perf '-x;' --no-scale --all-user -S -i -e faults:k true
like_perf '-x;' --quiet -e faults true
like_perf '-x;' -a --timeout 100 -e cpu-clock
like_perf --rep=2 --field=';' --ev faults true

# The task is busy, since for an idle task evc prints 0 and perf `<not counted>`.
spin 1000000000000 &
busy=$!
for format in --big-num '-x;' -j; do
    like_perf $format -p $busy --per-thread -e task-clock sleep 0.1
done
like_perf -t $busy -e task-clock sleep 0.1
kill $busy

# Exit statuses. The commands sleep, since perf loses the status of a command that exits before perf waits.
like_perf '-x;' -e faults sh -c 'sleep 0.2; exit 7'
like_perf '-x;' -e faults -r 2 sh -c 'sleep 0.2; exit 7'
like_perf '-x;' -e faults sh -c 'sleep 0.2; kill -9 $$'
like_perf '-x;' -e faults --timeout 100 sleep 5
like_perf '-x;' -e faults --pre true --post false true
like_perf -e faults no-such-command
for options in --bogus '-r x' '-r -1' '-e bogus' '-M bogus' '-x, -j' '-x, -B' '-o file' --table '--interval-count 2' \
    -A --per-core '--all-user --all-kernel' '--cputype 123' '--control x' '--filter x' '-a --per-cache=3' \
    '-p 4194303' '-C 4095 -e cs' '-a -e cs --for-each-cgroup ^none$' '-I 100 --interval-clear' \
    '--pmu-filter none -e cs'; do
    like_perf $options true
done

# counted PROGRAM: seven writes while counting is on, and seven on either side. It prints the acknowledgements too.
# Each control command is sent after `dd` has started, since perf misses a child that is forked during a switch.
counted() {
    rm -f control ack
    mkfifo control ack
    $1 stat -x, -o phase -D -1 --control fifo:control,ack -e syscalls:sys_enter_write --filter 'count == 512' sh -c "
        tell() { { sleep 0.2; echo \$1 >control; } & dd if=ack bs=64 count=1 status=none | od -An -tx1; }
        $writes; tell enable; $writes; tell ping; tell disable; $writes" 2>/dev/null
    grep -o '^[0-9]*,' phase
}
expect "perf's phase" '^( 61 63 6b 0a 00 ){3}7, $' counted perf
if [ "$(counted perf)" = "$(counted stand_in)" ]; then pass "the same phase"; else fail "the phase: $(counted stand_in)"; fi

# Every option of perf's is known, so that it works or is refused with its reason.
options=$(perf stat -h 2>&1 | sed -nE 's/^ +(-., )?(--[a-z-]+).*/\2/p')
expect "perf's options" '--all-cpus .* --tpebs-mode' echo $options
unknown=$(for option in $options; do stand_in stat "$option" --help true 2>&1 | grep 'unexpected argument'; done)
expect "evc knows them all" '^known $' echo "known$unknown"

# What scripts read from `perf list`, and from perf without a command.
for program in perf stand_in; do
    $program list --json | awk -F'"' '/^\t"EventName": "/ { name = $4 } /^}/ { print name }' |
        grep -E '^(cs|faults|duration_time|msr/[a-z]*/|syscalls:.*)$' | sort -u >$program.names
    $program list --raw-dump sw | tr ' ' '\n' | sort >>$program.names
    $program list | awk '$1 ~ /^syscalls:sys_enter_/ { print $1 }' | sort >>$program.names
    for command in '' bogus --version; do
        $program $command >/dev/null 2>&1
        echo "$command $?" >>$program.names
    done
done
expect "the names in lists" '^same .*sys_enter_write' sh -c 'diff perf.names stand_in.names && echo same && cat perf.names'
