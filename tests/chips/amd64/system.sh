# Eight CPUs in two sockets.
writes='dd if=/dev/zero of=/dev/null count=1000 status=none'
count='evc stat -x, -e syscalls:sys_enter_write'
# Other tasks may write a few times too.
about='10[0-4][0-9]'

expect "sums by socket" "S0,4,[0-9]{1,2},.* S1,4,$about," $count -a --per-socket taskset -c 6 $writes

mkdir /sys/fs/cgroup/busy /sys/fs/cgroup/idle
expect "cgroups" '^1000,,syscalls:sys_enter_write,busy,.* 0,,syscalls:sys_enter_write,idle,' \
    $count -e syscalls:sys_enter_write -G busy,idle sh -c "echo 0 >/sys/fs/cgroup/busy/cgroup.procs; exec $writes"
# cpu-clock is never multiplexed, so its count equals its time running.
mkdir /sys/fs/cgroup/fresh
sh -c "echo 0 >/sys/fs/cgroup/fresh/cgroup.procs
    exec taskset -c 1 evc stat -x, -o fresh.csv -C 1 -e cpu-clock -G fresh sh -c 'sleep 0.1; spin 100000000'"
near "the time of a cgroup that is running when it is enabled" \
    "$(awk -F, '/cpu-clock/ { print $5 / 1e6 }' fresh.csv)" "$(awk -F, '/cpu-clock/ { print $1 }' fresh.csv)" 10

evc record -o two.data -a -e 'cpu-clock/cpu=0-1,name=low/,cpu-clock/cpu=5-7,name=high/' taskset -c 6 spin 300000000
expect "the hot function on other CPUs" 'spin .*\[006\].* high: .* hot\+0x' perf script -i two.data
# Prints the CPU of each entry of the id index, event by event. The side-band event is on every CPU.
indexed() {
    perf report -D -i two.data 2>/dev/null | awk '/ id: .* idx: / { cpus = cpus " " $7 } END { print cpus }'
}
expect "the id index" '^ 0 1 5 6 7 0 1 2 3 4 5 6 7 $' indexed
sampled() {
    perf script -i two.data -F cpu,event | sort -u
}
expect "the CPUs of samples" '^( *\[00[01]\] +low: *)+( *\[00[5-7]\] +high: *)+$' sampled

cpu3=/sys/devices/system/cpu/cpu3/online
expect "a CPU that goes offline mid-run" "^$about,.* $about,.*CPUs 3 counted for only part" \
    evc stat -x, -a -e '{syscalls:sys_enter_write,syscalls:sys_exit_write}' sh -c "taskset -c 3 $writes; echo 0 >$cpu3; sleep 1"
expect "an offline CPU" 'CPU2,[^ ]* CPU4,' $count -a -A true
expect "only offline CPUs" 'is online: this machine has 0-2,4-7' $count -C 3 true
echo 1 >$cpu3

at_level() {
    paranoid "$1"
    as_user "$2"
}
for level in -1 0; do
    expect "paranoid $level: whole CPUs" '^[0-9]+,,faults,' at_level $level 'evc stat -x, -a -e faults true'
done
expect "paranoid 1: no whole CPUs" 'may not measure whole CPUs.*paranoid=0' at_level 1 'evc stat -a -e faults true'
expect "paranoid 1: the kernel" '^[0-9]+,,faults,' at_level 1 'evc stat -x, -e faults true'
expect "paranoid 2: user space" 'only user space.* [0-9]+,,faults:u,' at_level 2 'evc stat -x, -e faults true'
expect "paranoid 2: no kernel" 'may not measure the kernel.*paranoid=1' at_level 2 'evc stat -e faults:k true'
expect "paranoid 2: strict" 'strict mode refuses' at_level 2 'evc stat --strict -e faults true'
expect "paranoid 2: call graphs" '[1-9][0-9]* samples' at_level 2 'evc record -g -o /tmp/user.data spin 50000000'
expect "paranoid 3: nothing" 'paranoid is 3.*paranoid=2' at_level 3 'evc stat -e faults:u true'
cp /bin/spin /tmp/unreadable
chmod 711 /tmp/unreadable
expect "a program that the kernel hides" '>=.*only part of its task' at_level 2 'evc stat -e task-clock:u /tmp/unreadable 300000000'

# The agent example notices a new cgroup, counts in it, and closes its events when the cgroup is removed.
fleet=/sys/fs/cgroup/fleet
mkdir $fleet
printf 'syscalls:sys_enter_write  # writes\nno_such_event\n' >agent.events
agent agent.events $fleet 0.2 >agent.log 2>agent.errors &
# lines N: waits for N more of the agent's lines.
lines() {
    local wanted=$(($(wc -l <agent.log) + $1))
    while [ "$(wc -l <agent.log)" -lt $wanted ] && kill -0 $!; do sleep 0.1; done
}
mkdir $fleet/web
lines 2
sh -c "echo 0 >$fleet/web/cgroup.procs; exec $writes"
lines 2
rmdir $fleet/web
lines 3
kill $!
near "an agent's intervals add up" "$(grep -o '"count":[0-9]*' agent.log | awk -F: '{ sum += $2 } END { print sum }')" 1000 0
expect "it lets go of a cgroup that is gone" '"cgroups":\{\}' tail -n 1 agent.log
expect "and says what it left out" 'no_such_event.*agent.events:2' cat agent.errors
rmdir $fleet
