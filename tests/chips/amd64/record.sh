# `evc record` without a PMU, as a plain user, and on CPUs that go offline and online.
expect "a clock for cycles" 'cannot sample cycles.* [1-9][0-9]* samples' evc record -e cycles:u spin 50000000
expect "under the clock's name" '^task-clock:u ' perf evlist
expect "unless strict" 'error.*no core PMU' evc record --strict -e cycles true
expect "a misspelt name" 'error.*cylces' evc record -e cylces true

ln -s /proc/self/fd/1 /dev/stdout
evc record -q -o /dev/stdout -e cpu-clock spin 50000000 >out
expect "standard output stays a link" '^/proc/self/fd/1 $' readlink /dev/stdout
expect "and gets the recording" '\[\.\] hot' hottest out

paranoid 2
as_user 'evc record -q -o user.data -e cpu-clock,cycles spin 50000000'
expect "names after a fallback" '^cpu-clock:u task-clock:u ' perf evlist -f -i user.data

cp /bin/spin secret
chmod 4755 secret
expect "a set-user-id program" '`secret` and the programs .* not sampled' as_user 'evc record -o a.data ./secret 1000'
expect "one that a shell starts" '`secret` and the programs .* not sampled.*status 1' \
    as_user 'evc record --strict -e cpu-clock:u -o a.data sh -c "./secret; spin"; echo status $?'
expect_not "other programs" 'not sampled' as_user 'evc record -o a.data sh -c "spin; spin | spin; exec spin"'

# These need two ring buffers on each CPU.
expect "default rings shrink" 'only 256 KiB.* [1-9][0-9]* samples' \
    as_user 'ulimit -l 64; evc record -o b.data -e cpu-clock/overwrite/u spin 50000000'
expect "a size that was asked for does not" 'cannot lock 512 KiB' \
    as_user 'ulimit -l 64; evc record -o b.data -m 512K -e cpu-clock/overwrite/u true'

cpu3=/sys/devices/system/cpu/cpu3/online
on_cpu3() { perf script -i "$1" -F cpu,ip,sym | grep -m1 '\[003\].* hot'; }
echo 0 >$cpu3
expect "a CPU that comes online" 'CPUs 3 were not sampled all the time' evc record -a -F 99 -e cpu-clock -o new.data \
    sh -c "echo 1 >$cpu3; taskset -c 3 spin 100000000000 & sleep 1.5; kill \$!"
expect "is sampled, with what started there" 'hot' on_cpu3 new.data
expect "a CPU that goes and returns" 'CPUs 3 were not sampled.*strict' \
    evc record --strict -a -F 99 -e '{cpu-clock,faults}:S,cs/overwrite/' -o back.data \
    sh -c "echo 0 >$cpu3; echo 1 >$cpu3; sleep 0.7; taskset -c 3 spin 100000000"
expect "is sampled again" 'hot' on_cpu3 back.data
evc record -q -a -F 99 -e cpu-clock -o - sh -c "echo 0 >$cpu3; echo 1 >$cpu3; sleep 0.7; taskset -c 3 spin 100000000" >piped.data
expect "also in the pipe format" 'hot' on_cpu3 piped.data
expect_not "one outside the target" 'not sampled' evc record -C 0 -e cpu-clock sh -c "echo 0 >$cpu3; sleep 0.3"
expect "a task on a CPU that comes online" 'CPUs 3 were not sampled' evc record -e cpu-clock sh -c "echo 1 >$cpu3"

service=/sys/fs/cgroup/recorded
mkdir $service
expect "a cgroup that is made again" 'cgroup `recorded` was removed' evc record -e cpu-clock -F 99 -G recorded -o cgroup.data \
    sh -c "rmdir $service; mkdir $service; sleep 0.7; echo 0 >$service/cgroup.procs; exec spin 100000000"
expect "is sampled again" '\[\.\] hot' hottest cgroup.data
