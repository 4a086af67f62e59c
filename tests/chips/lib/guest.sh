# Runs each script of a guest in a folder of its own, and then restores the paranoid level and the online CPUs.
mkdir -p /etc
echo 'user:x:1000:1000::/tmp:/bin/sh' >/etc/passwd
chmod 1777 /tmp
level=$(cat /proc/sys/kernel/perf_event_paranoid)
# A chip's CPUs share one clock, so what the boot left running would take time from the first check.
case $CHIP in amd64 | arm64) ;; *) sleep 3 ;; esac

failed=0
for script in $SCRIPTS; do
    echo "-- $script"
    mkdir -m 777 "/tmp/$script.d"
    (cd "/tmp/$script.d" && sh "/bin/$script") || failed=1
    rm -rf "/tmp/$script.d"
    echo "$level" >/proc/sys/kernel/perf_event_paranoid
    for online in /sys/devices/system/cpu/cpu*/online; do
        [ "$(cat "$online" 2>/dev/null)" != 0 ] || echo 1 >"$online"
    done
done
exit $failed
