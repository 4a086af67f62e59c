# Each refusal gives advice, and following it is enough.
CAP_SYS_ADMIN=21 CAP_PERFMON=38
counts='^[0-9]+,,(faults|cs|sched:sched_switch|calls),'

paranoid 3
expect "Debian's level" 'paranoid=2.*CAP_SYS_ADMIN' as_user 'evc stat -e faults true'
expect "its capability" "$counts" capable $CAP_SYS_ADMIN evc stat -x, -e faults true
paranoid 2
expect "its level" ' [0-9]+,,faults:u,' as_user 'evc stat -x, -e faults true'

expect "whole CPUs" 'paranoid=0.*CAP_PERFMON' as_user 'evc stat -a -e cs true'
expect "their capability" "$counts" capable $CAP_PERFMON evc stat -x, -a -e cs true
expect "the kernel" 'paranoid=1' as_user 'evc stat -e faults:k true'
paranoid 1
expect "its level" '^[0-9]+,,faults:k,' as_user 'evc stat -x, -e faults:k true'
paranoid 0
expect "their level" "$counts" as_user 'evc stat -x, -a -e cs true'

paranoid -1
expect "another user's process" 'no sysctl allows that.*CAP_PERFMON' as_user "evc stat -e cs -p $$ true"
expect "its capability" "$counts" capable $CAP_PERFMON evc stat -x, -e cs -p $$ true

paranoid 2
many=$(yes faults | head -n 40 | tr '\n' ,)faults
expect "too few descriptors" 'too many open files.*ulimit -n' as_user "ulimit -n 24; evc stat -e $many true"
expect "a higher limit" ' [0-9]+,,faults:u,' as_user "ulimit -n 64; evc stat -x, -e $many true"

probe="uprobe/path='$(command -v calls)',symbol=counted,no-inherit,name=calls/"
expect "a probe" 'CAP_SYS_ADMIN' capable $CAP_PERFMON evc stat -e "$probe" calls 1
expect "its capability" "$counts" capable $CAP_SYS_ADMIN evc stat -x, -e "$probe" calls 1

paranoid 1
mount -o remount,gid=0,mode=700 /sys/kernel/tracing
expect "tracefs" 'mount -o remount,gid=GROUP,mode=750' as_user 'evc stat -e sched:sched_switch true'
mount -o "remount,gid=$(id -g user),mode=750" /sys/kernel/tracing
expect "opened to a group" "$counts" as_user 'evc stat -x, -e sched:sched_switch true'
mount -o remount,gid=0,mode=700 /sys/kernel/tracing
