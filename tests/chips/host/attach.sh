# Threads that are born during an attach are counted by every event, and once. `threads` starts one each millisecond.
threads 100 >threads.log &
sleep 0.1
evc stat -j -e faults,minor-faults,page-faults -p $! -- sh -c "kill -USR1 $!; while [ ! -s threads.log ]; do sleep 0.1; done" 2>log
kill -USR1 $! 2>/dev/null
wait
counts=$(sed -n 's/.*"counter-value" : "\([0-9]*\).*/\1/p' log | sort -n)
made=$(grep -o '[0-9]*' threads.log)
# On a busy machine the attach may never go through undisturbed. The counts must then say that they are lower bounds.
if grep -q '"partial"' log; then
    expect "the cause is named" 'starts threads so fast' cat log
    near "no thread is counted twice" "$(echo "$counts" | tail -n 1)" "0.52 * $made" 100
else
    near "all threads are counted" "$(echo "$counts" | head -n 1)" "1.01 * $made" 1
    near "by every event" "$(echo "$counts" | tail -n 1)" "$(echo "$counts" | head -n 1)" 0.2
fi
