# Kprobes. `calls N` makes 3 N calls of close, and start-up makes a few.
probe=kprobe/symbol=__x64_sys_close
expect "calls in threads and children" '^30[01][0-9],' evc stat -x, -e "$probe/" sh -c 'calls 1000 && true'
expect "returns" '^30[01][0-9],' evc stat -x, -e "$probe,retprobe/" calls 1000
expect "the whole system" '^30[0-9][0-9],' evc stat -x, -a -e "$probe/" calls 1000
expect "a near miss" 'did you mean .do_sys_openat2' evc stat -e kprobe/symbol=do_sys_opnat2/ true
expect_not "nothing is left" evc cat /sys/kernel/tracing/kprobe_events

# A debug build takes seconds to find a name in a guest, so the rest goes by address.
sleeping=kprobe/offset=0x$(grep -m1 ' __x64_sys_readv$' /proc/kallsyms | cut -c1-16),retprobe
probe=kprobe/offset=0x$(grep -m1 ' __x64_sys_close$' /proc/kallsyms | cut -c1-16)

# `sleepers N` has N threads in `readv` at once. The kernel follows 16 calls by default here, and 4096 at most.
expect "returns of calls that sleep" '"100\.0.*"exact"' evc stat -j -e "$sleeping/" sleepers 100
expect "and for the whole system" '"100\.0.*"exact"' evc stat -j -a -e "$sleeping/" sleepers 100
expect "without tracefs they are marked" '"[1-9][0-9]\.0[^}]*"partial".*calls of 0xffff[0-9a-f]* in the kernel were not seen to return' \
    env TRACEFS_PATH=/nowhere evc stat -j -a -e "$sleeping/" sleepers 100
expect "and so are too many" 'has missed calls' evc stat -e "$sleeping/" sleepers 4300

switch=/sys/kernel/debug/kprobes/enabled
mount -t debugfs none /sys/kernel/debug
expect "disarmed during the run" 'kprobes are disarmed' evc stat -e "$probe/" sh -c "echo 0 >$switch; calls 10"
expect "and before it" '"0\.0.*"partial"' evc stat -j -e "$probe/" calls 10
umount /sys/kernel/debug
expect "which shows without debugfs too" 'error: kprobes are disarmed' evc stat --strict -e "$probe/" calls 10
mount -t debugfs none /sys/kernel/debug && echo 1 >$switch && umount /sys/kernel/debug
expect "armed again" '"3[0-9]\.0.*"exact"' evc stat -j -e "$probe/" calls 10

# When the first process of a container ends, the kernel kills the rest: evc, and the shell that would clean up.
counted="uprobe/path=calls,symbol=counted"
defined() { cat /sys/kernel/tracing/[uk]probe_events | grep -c .; }
mkfifo running go-on
echo "p:mine/kept __x64_sys_close" >>/sys/kernel/tracing/kprobe_events
evc stat -x, -o survivor -e "$counted/" sh -c 'echo >running; read _ <go-on; calls 10' &
read -r _ <running
unshare -pf sh -c "evc stat -e $probe/,$counted/ sh -c 'echo >running; sleep 60' & read _ <running"
expect "a killed container leaves its probes" '^4 *$' defined
evc stat -e "$counted/" true 2>/dev/null
expect "the next run removes those, and no others" '^2 *$' defined
echo >go-on
wait
expect "a run that was going on meanwhile" '30,,.uprobe' cat survivor
echo "-:mine/kept" >>/sys/kernel/tracing/kprobe_events

# A cgroup's processes have another file at the path.
mkdir /sys/fs/cgroup/boxed
cp /bin/calls ours && cp /bin/calls theirs
unshare -m sh -c 'mount --bind theirs ours; echo $$ >/sys/fs/cgroup/boxed/cgroup.procs; echo >running; read _ <go-on; ./ours 10; echo >running' &
read -r _ <running
expect "a cgroup's own file" '"30\.0.*"exact"' \
    evc stat -j -a -e "uprobe/path='./ours',symbol=counted/" -G boxed sh -c 'echo >go-on; read _ <running'
wait
rmdir /sys/fs/cgroup/boxed
expect "a plain user" 'CAP_SYS_ADMIN' as_user "evc stat -e $counted,retprobe/ calls 1"
