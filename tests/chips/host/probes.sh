# Uprobes count every call, do not disturb the command, and are removed afterwards.
program=$(command -v calls)
probe="uprobe/path='$program',symbol=counted"
defined() { cat /sys/kernel/tracing/[uk]probe_events | grep -c evc/; }

expect "calls in threads and children" '^3000,,calls,.*,100\.00,' evc stat -x, -e "$probe,name=calls/" sh -c 'calls 1000 && true'
expect "returns" '^3000,' evc stat -x, -e "$probe,retprobe/" calls 1000
expect "in a group" '^3000,' evc stat -x, -e "{$probe/,faults}" calls 1000
expect "one thread" '^1000,' evc stat -x, -e "$probe,no-inherit/" calls 1000
expect "the whole system" '^3000,' evc stat -x, -a -e "$probe/" calls 1000
cp "$program" 'with space'
expect "a relative path with a space" '^30,' evc stat -x, -e "uprobe/path='with space',symbol=counted/" './with space' 10
expect "without tracefs, the count is marked" '"1000\..*"partial"' env TRACEFS_PATH=/nowhere evc stat -j -e "$probe/" calls 1000
expect "and refused if strict" 'error: new threads' env TRACEFS_PATH=/nowhere evc stat --strict -e "$probe/" calls 1

evc record -o probe.data -e "$probe/" calls 100
expect "a sample for each call" ' 300 +\[\.\] counted' perf report -i probe.data --stdio -n --sort symbol
expect "nothing is left" '^0 *$' defined

evc stat -e "$probe/" sh -c 'kill -KILL $PPID'
for _ in $(seq 50); do [ "$(defined)" = 0 ] || sleep 0.1; done
expect "nor after a kill" '^0 *$' defined

expect "an import" 'only imports .fork.*ldd' evc parse "uprobe/path='$program',symbol=fork/"
expect "a near miss" 'did you mean .counted' evc parse "uprobe/path='$program',symbol=countd/"
expect "data" 'is data' evc parse "uprobe/path='$program',symbol=times/"
expect "an offset past the end" 'past the end' evc parse "$probe,offset=4096/"
