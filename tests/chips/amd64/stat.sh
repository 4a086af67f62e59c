# evc against real perf in two sockets and among cgroups, and the recipe for containers.
for place in socket cache=L2 core; do
    like_perf '-x;' -a --per-$place -e cpu-clock,cs true
done
like_perf -e cycles,task-clock true
like_perf -e cycles true

slice=/sys/fs/cgroup/system.slice
mkdir $slice $slice/docker-1a.scope $slice/docker-2b.scope $slice/cron.service
sh -c "echo 0 >$slice/docker-1a.scope/cgroup.procs; exec spin 1000000000000" &
busy=$!
for format in --big-num '-x;' -j; do
    like_perf $format -e cpu-clock,cs --for-each-cgroup 'docker-1.*scope$' -a sleep 0.2
done
watch-containers 1 >rows
expect "a busy container" ',[1-9][0-9]{2,3}\.[0-9]+,msec,cpu-clock,system.slice/docker-1a.scope,' cat rows
expect "an idle one" ',0,,faults,system.slice/docker-2b.scope,' cat rows
expect_not "no other cgroup" 'cron' cat rows
kill $busy
