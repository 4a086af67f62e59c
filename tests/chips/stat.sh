# evc against real perf under the real drivers, and the benchmark gate of docs/recipes.md. perf is slow to start here.
case $CHIP-$KERNEL in
*-6.1) ;;
alderlake-*)
    like_perf -j -a -A -e '{cycles,instructions},branches:u' true

    # 20 ms on a big core are 45 million instructions in user space, and start-up adds some.
    status() { "$@" 2>&1; echo "status $?"; }
    expect "a gate that passes" ' [4-9][0-9]{7} instructions status 0' status instruction-gate 100000000 work 0:20
    expect "a gate that fails" 'instructions status 1' status instruction-gate 40000000 work 0:20
    ;;
amdzen4-*) like_perf '-x;' -C 0,2 -e cycles,instructions:u true ;;
esac
