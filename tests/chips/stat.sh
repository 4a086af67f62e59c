# evc against real perf under the real drivers. perf is slow to start here.
case $CHIP-$KERNEL in
*-6.1) ;;
alderlake-*)
    like_perf -j -a -A -e '{cycles,instructions},branches:u' true
    ;;
amdzen4-*) like_perf '-x;' -C 0,2 -e cycles,instructions:u true ;;
esac
