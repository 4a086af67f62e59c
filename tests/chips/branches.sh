# Branch stacks, which the chips have up to Ice Lake. tests/lab/calls.c has the truth.
case $CHIP in broadwellx | cascadelakex | icelakex)
    evc record -q -o calls.data -j any_call,u -e instructions:u -c 1000003 calls 0:200 >/dev/null
    perf script -i calls.data -F ip,sym,brstacksym | sed -En 's/\+0x[0-9a-f]*//g; s/^ *[0-9a-f]+ (half|third|sixth)/\1 /p' >stacks
    near "the newest branch is the call of the sampled function" "$(awk 'index($2, "main/" $1 "/") == 1' stacks | wc -l)" 25 20
    expect "all are calls from main" '^main/half main/sixth main/third $' \
        sh -c "tr ' ' '\n' <stacks | grep / | cut -d/ -f1-2 | sort -u"
    ;;
esac
