# The optimised C library on an emulated chip. `.ci/run ship` builds `chip` and `read_cost`, and runs this.
expect "hardware counts are true" 'all hold' chip "$CHIP"
paranoid 2
expect "and so are a plain user's" 'all hold' as_user "chip $CHIP"

# An instruction takes one nanosecond here, so a time is an instruction count.
read_cost >log 2>&1
cat log
expect_not "a group of four needs no system call" 'note' cat log
cost() { sed -n "s/^$1: \\([0-9]*\\) ns/\\1/p" log; }
at_most() { if [ "$2" -le "$3" ]; then pass "$1"; else fail "$1: $2 is more than $3"; fi; }
case $CHIP in
*lake) ;;
*)
    at_most "four counters by rdpmc take at most 300 instructions" "$(cost rdpmc)" 300
    at_most "a thread's read into an array takes at most 1.5 times read(2)" "$(cost thread)" $(($(cost read) * 3 / 2))
    ;;
esac
