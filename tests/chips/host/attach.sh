# Attaching to a process that keeps starting threads. evc retries for a second, until no thread starts during an attempt.

# attach MS [WRAPPER...]: counts the page faults of a process that starts a thread each millisecond for MS milliseconds.
attach() {
    threads 100 "$1" >threads.log &
    shift
    sleep 0.1
    "$@" evc stat -j -e faults,minor-faults,page-faults -p $! -- \
        sh -c "kill -USR1 $!; while [ ! -s threads.log ]; do sleep 0.1; done" 2>log
    kill -USR1 $! 2>/dev/null
    wait
    counts=$(sed -n 's/.*"counter-value" : "\([0-9]*\).*/\1/p' log | sort -n)
    made=$(grep -o '[0-9]*' threads.log)
}

# The last thread starts within evc's second, so some attempt succeeds even on a busy machine.
attach 600
expect "the counts are exact" '("state" : "exact".*){3}' cat log
near "all threads are counted" "$(echo "$counts" | head -n 1)" "1.01 * $made" 1
near "by every event" "$(echo "$counts" | tail -n 1)" "$(echo "$counts" | head -n 1)" 0.2

# strace lengthens the short sleep in each attempt, so a thread starts during every one.
attach 4000 strace -o /dev/null -e trace=clock_nanosleep -e inject=clock_nanosleep:delay_exit=50ms
expect "the counts are lower bounds, and the cause is named" '"partial".*starts threads so fast' cat log
near "no thread is counted twice" "$(echo "$counts" | tail -n 1)" "0.52 * $made" 100
