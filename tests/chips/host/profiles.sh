# evc reads what perf recorded on this kernel.
mostly_hot=' (9[0-9]|100)\.[0-9]% +[^ ]+ +[0-9]+ +(spin|rebuilt) +hot'
user='-e cpu-clock:u'

perf record -q -z -g $user -o small.data spin 200000000
expect "a compressed file" "$mostly_hot" evc report -i small.data
expect "its stacks" 'spin;[^ ]*hot [0-9]+' evc report -i small.data --folded
expect "a pipe with a tracepoint" '3 samples of syscalls:sys_enter_write' \
    sh -c 'perf record -q -o - -e syscalls:sys_enter_write dd if=/dev/zero of=/dev/null count=3 status=none | evc report -i -'

cp "$(command -v spin)" rebuilt
perf record -q $user -o before.data ./rebuilt 200000000
rm rebuilt
cp /bin/true rebuilt
expect "a rebuilt program, from perf's cache" "$mostly_hot" evc report -i before.data
rm -r .debug
expect "and without that cache" 'has changed since the recording.* rebuilt +0x' evc report -i before.data

# On one CPU, the mappings come before the samples. Another CPU's ring could put them in the half that is cut off.
taskset -c 0 perf record -q $user -c 100000 -o whole.data spin 500000000
head -c $(($(wc -c <whole.data) / 2)) whole.data >cut.data
expect "a cut file" "is cut short.*$mostly_hot" evc report -i cut.data
