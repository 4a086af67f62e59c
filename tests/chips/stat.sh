# evc against real perf under the real drivers, and the benchmark gate of docs/recipes.md.
like_perf '-x;' -C 0,2 -e cycles,instructions:u true
like_perf -j -a -A -e '{cycles,instructions}' true

# 50 ms on a big core are 112 million instructions in user space.
status() { "$@" 2>&1; echo "status $?"; }
expect "a gate that passes" '1[0-9]{8} instructions status 0' status instruction-gate 200e6 work 0:50
expect "a gate that fails" 'instructions status 1' status instruction-gate 100000000 work 0:50
