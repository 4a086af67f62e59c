# evc against real perf in two sockets and among cgroups.
for place in socket cache=L2 core; do
    like_perf '-x;' -a --per-$place -e cpu-clock,cs true
done
like_perf -e cycles,task-clock true
like_perf -e cycles true

slice=/sys/fs/cgroup/system.slice
mkdir $slice $slice/docker-1a.scope
sh -c "echo 0 >$slice/docker-1a.scope/cgroup.procs; exec spin 1000000000000" &
busy=$!
for format in --big-num '-x;' -j; do
    like_perf $format -e cpu-clock,cs --for-each-cgroup 'docker-1.*scope$' -a sleep 0.2
done
kill $busy
wait
rmdir $slice/docker-1a.scope $slice
