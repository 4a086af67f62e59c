# Kprobes. `calls N` makes 3 N calls of close, and start-up makes a few.
probe=kprobe/symbol=__x64_sys_close
expect "calls in threads and children" '^30[01][0-9],' evc stat -x, -e "$probe/" sh -c 'calls 1000 && true'
expect "returns" '^30[01][0-9],' evc stat -x, -e "$probe,retprobe/" calls 1000
expect "the whole system" '^30[0-9][0-9],' evc stat -x, -a -e "$probe/" calls 1000
expect "a near miss" 'did you mean .do_sys_openat2' evc stat -e kprobe/symbol=do_sys_opnat2/ true
expect_not "nothing is left" evc cat /sys/kernel/tracing/kprobe_events
