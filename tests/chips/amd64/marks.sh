# Incomplete counts are marked as partial, and counting resumes where it can.
writes='dd if=/dev/zero of=/dev/null count=1000 status=none'
online=/sys/devices/system/cpu/cpu3/online
# Other tasks may write a few times too.
about='10[0-4][0-9]'

count='evc stat -j -e syscalls:sys_enter_write'
echo 0 >$online
expect "a CPU that comes online is counted, and marked" "\"$about\\..*\"partial\".*CPUs 3 counted" \
    $count -a sh -c "echo 1 >$online; sleep 0.6; taskset -c 3 $writes"
expect "so is one that goes and returns" "\"$about\\..*\"partial\".*CPUs 3 counted" \
    $count -a sh -c "echo 0 >$online; echo 1 >$online; sleep 0.6; taskset -c 3 $writes"
expect "in its intervals and no others" '^(\{[^}]*"exact"\} )+(\{[^}]*"partial"\} [^{]*)+(\{[^}]*"exact"\} )+[^{]*$' \
    $count -a -I 50 sh -c "sleep 0.3; echo 0 >$online; echo 1 >$online; sleep 0.4"
echo 0 >$online
expect "one that comes and goes unseen" 'CPUs 3 counted' $count -a sh -c "echo 1 >$online; echo 0 >$online"
echo 1 >$online
expect "strict mode refuses it" 'error: CPUs 3' $count --strict -a sh -c "echo 0 >$online; echo 1 >$online"
expect "the percentage shows it" ',99\.99,' evc stat -x, -a -e cs sh -c "echo 0 >$online; echo 1 >$online"
expect "#num_cpus_online follows hotplug" '^8 .*7 $' \
    sh -c "evc stat -x, -a -I 100 --metric-only --define n=#num_cpus_online sh -c 'sleep 0.3; echo 0 >$online; sleep 0.5' 2>&1 |
        sed -n 's/^[0-9.]*,\([0-9]\)\..*/\1/p'"
echo 1 >$online
evc stat -x, -a -A -e user_time taskset -c 3 sh -c 'i=0; while [ $i -lt 30000 ]; do i=$((i + 1)); done' >log 2>&1
expect "user time is booked to the CPU that spent it" '^CPU3,' sh -c 'sort -t, -k2 -nr log'

evc stat -x, -r 3 -e cs --for-each-cgroup '^new' --pre 'mkdir /sys/fs/cgroup/new$((9 - $(ls /sys/fs/cgroup | grep -c new)))' true >log 2>&1
expect "cgroups that appear between runs have a row each" '^new9 new8 new7 $' sh -c 'grep -v "^#" log | cut -d, -f4'
rmdir /sys/fs/cgroup/new*

group=/sys/fs/cgroup/service
mkdir $group
expect "a CPU that returns under a cgroup" '"partial".*CPUs 3' $count -G service sh -c "echo 0 >$online; echo 1 >$online"
expect "a cgroup that is made again" "\"$about\\..*\"partial\".*cgroup .service. was removed" \
    $count -G service sh -c "rmdir $group; mkdir $group; sleep 0.6; echo 0 >$group/cgroup.procs; exec $writes"
rmdir $group

paranoid 2
expect "what happens only in the kernel has no count in user space" \
    'paranoid=1.*<not counted>,,context-switches:u.*<not counted>,,cpu-migrations:u.*only in the kernel' as_user 'evc stat -x, sleep 0.01'

# The kernel detaches a plain user's events at the exec of a set-user-id program, however briefly it runs.
cp "$(command -v spin)" hidden
chmod 4755 hidden
expect "a set-user-id command" '"partial".*set-user-id' as_user 'evc stat -j -i -e task-clock:u ./hidden 1000'
expect_not "in all of its intervals" '"exact"' as_user 'evc stat -j -I 20 -e task-clock:u ./hidden 100000000 2>&1 | tail -n +3'
expect "a process that becomes one" '"partial".*set-user-id' \
    as_user 'mkfifo go; sh -c "read x <go; exec ./hidden 100000000000" & evc stat -j -e task-clock:u -p $! sh -c "echo >go; sleep 0.5"; kill $!'
