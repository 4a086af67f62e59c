# Cgroups that come and go under -I, and the recipe for containers.
root=/sys/fs/cgroup
# writes_in CGROUP: makes 1,000 writes there.
cat >writes_in <<'END'
#!/bin/sh
echo 0 >"/sys/fs/cgroup/$1/cgroup.procs"
exec dd if=/dev/zero of=/dev/null count=1000 status=none
END
chmod +x writes_in
# The write that joins the cgroup begins outside it.
watch='evc stat --format jsonl -o rows -I 200 -e syscalls:sys_enter_write'
# states CGROUP: the state of each of its intervals. sum CGROUP: their counts together.
states() { grep -F "\"cgroup\":\"$1\"" rows | grep interval | sed 's/.*"state":"\([a-z]*\)".*/\1/'; }
sum() { grep -F "\"cgroup\":\"$1\"" rows | grep "${2:-interval}" | sed 's/.*"count":\([0-9]*\).*/\1/' | awk '{ sum += $1 } END { print sum }'; }

odd=$(printf 'box-\377')
$watch --summary --for-each-cgroup "^box-,$root/never" sh -c "sleep 0.3; mkdir $root/box-a $root/box-a/below $root/$odd
    sleep 0.7; ./writes_in box-a; ./writes_in $odd; sleep 0.5; rmdir $root/box-a/below $root/box-a; sleep 0.7" 2>log
expect "a cgroup has rows for its life, the first and the last partial" '^partial (exact )+partial $' states box-a
expect "so has one below it" '^partial (exact )+partial $' states box-a/below
near "its intervals add up" "$(sum box-a)" 1000 0
near "to its summary" "$(sum box-a '"elapsed":[0-9.]*}')" 1000 0
near "a name need not be UTF-8" "$(sum 'box-\\xff')" 1000 0
expect "only a pattern that never matched is warned of" '^# Waiting[^#]*# warning: no cgroup matched ./sys/fs/cgroup/never[^#]*$' cat log
rmdir "$root/$odd"

mkdir $root/box-b
$watch -I 5000 --for-each-cgroup $root/box-b sh -c "./writes_in box-b; rmdir $root/box-b; mkdir $root/box-b; sleep 0.5; ./writes_in box-b"
expect "one that is made again within an interval has one row" '^partial $' states box-b
near "with both counts" "$(sum box-b)" 2000 0

online=/sys/devices/system/cpu/cpu3/online
echo 0 >$online
$watch --for-each-cgroup '^box-[bc]$' sh -c "echo 1 >$online; sleep 0.7; mkdir $root/box-c; sleep 0.5
    taskset -c 3 ./writes_in box-b; taskset -c 3 ./writes_in box-c" 2>log
near "a CPU that comes online is counted in an old cgroup" "$(sum box-b)" 1000 0
near "and in a new one" "$(sum box-c)" 1000 0
expect "and is marked for a while" 'partial (exact )+$' states box-b
rmdir $root/box-c

stand_in stat -x, -a -I 100 -e cs --for-each-cgroup '^box-.*' sh -c "mkdir $root/box-d; sleep 0.3" 2>log
expect_not "the name perf matches once" 'box-d' cat log
rmdir $root/box-b $root/box-d

cat >churn <<END
for round in 1 2 3 4; do
    for box in 1 2 3 4 5; do mkdir $root/box-\$round\$box; done
    sleep 0.2
    rmdir $root/box-*
    sleep 0.3
    ls /proc/\$PPID/fd | wc -l
done
END
expect "descriptors stay flat" '^[0-9]+ $' sh -c "$watch --for-each-cgroup '^box-' sh churn 2>/dev/null | uniq"

slice=$root/system.slice
mkdir -p $slice/cron.service
watch-containers "$PWD/evc.prom" --interval-count 3 2>log &
sleep 1
mkdir $slice/docker-3c.scope
sh -c "echo 0 >$slice/docker-3c.scope/cgroup.procs; exec timeout 3 spin 1000000000000" &
wait
expect "the recipe finds a container that starts later" \
    'evc_event_total\{event="cpu-clock",unit="msec",cgroup="system.slice/docker-3c.scope"\} [1-9][0-9]{2,3}' cat evc.prom
expect_not "and no other cgroup" 'cron' cat evc.prom
rmdir $slice/docker-3c.scope $slice/cron.service $slice
