# The C interface. `chip` is bindings/c/tests/chip.c.
expect "hardware counts are true" 'all hold' chip "$CHIP"
paranoid 2
expect "and so are a plain user's" 'all hold' as_user "chip $CHIP"

# An instruction takes one nanosecond here, so a time is an instruction count. Of a debug build's reads, only this one is
# optimised, and only where there is one core type.
case $CHIP in
*lake) ;;
*)
    read_cost '{cycles,instructions,branches,branch-misses}:u' rdpmc >log 2>&1
    cat log
    expect "four counters by rdpmc take at most 300 instructions" '^rdpmc: ([12]?[0-9]?[0-9]|300) ns' cat log
    ;;
esac
