# Prometheus's own checker reads what evc writes for it, with odd names as labels.
root=$(awk '$3 == "cgroup2" { print $2; exit }' /proc/mounts)
odd=$(printf 'evc-%s "a\\b" {c=d} \377' $$)
mkdir "$root/$odd"
evc stat --format prometheus -o evc.prom -I 20 --interval-count 3 -A --for-each-cgroup "^evc-$$ " \
    -e "cs,cs,cycles,cpu-clock,faults/name='a\"b\\ {c} é'/" --define 'odd[%"]=200 + 0 * cs' --define 'none=cs / 0' 2>log
rmdir "$root/$odd"
expect "promtool accepts the file" '^status 0 $' sh -c 'promtool check metrics <evc.prom; echo status $?'
expect "no two samples have the same labels" '^$' sh -c "sed 's/ [^ ]*$//' evc.prom | grep -v '^#' | sort | uniq -d"
expect "a name is escaped" 'event="a\\"b\\\\ \{c\} é",cpu="0",cgroup="evc-[0-9]+ \\"a\\\\b\\" \{c=d\} \\\\xff"' cat evc.prom
expect "a metric is a gauge, with its state beside it" 'TYPE evc_metric_value gauge .*\} 200 .*state="implausible"' cat evc.prom
expect_not "what has no value has no sample" 'value\{metric="none"' cat evc.prom
expect "no draft is left" '^evc.prom log $' ls -A
