# Helpers that are prepended to each script. The script fails if any of its checks fails.
failures=0
trap 'status=$?; [ $finished ] || fail "the script ended early, with status $status"; exit $((failures > 0))' EXIT

pass() { echo "ok: $*"; }
fail() {
    echo "FAILED: $*"
    failures=$((failures + 1))
}

# expect WHAT PATTERN COMMAND...: the command's output, on one line, matches the extended regular expression.
expect() {
    local what="$1" pattern="$2" output
    shift 2
    output=$("$@" 2>&1 | tr '\n' ' ')
    if printf '%s\n' "$output" | grep -Eq -- "$pattern"; then pass "$what"; else fail "$what: $output"; fi
}

# expect_not WHAT PATTERN COMMAND...: the command succeeds, and its output does not match.
expect_not() {
    local what="$1" pattern="$2" output
    shift 2
    if output=$("$@" 2>&1) && ! printf '%s\n' "$output" | tr '\n' ' ' | grep -Eq -- "$pattern"; then
        pass "$what"
    else
        fail "$what: $output"
    fi
}

# near WHAT NUMBER TRUTH PERCENT: the number is within so many percent of the truth, which may be a sum such as "2 * 1e6".
near() {
    if printf '%s\n' "$2" | tr '\n' ' ' | grep -Eq '^ *-?[0-9]+(\.[0-9]+)? *$' &&
        awk "BEGIN { truth = $3; off = $2 - truth; room = truth * $4 / 100; exit !(off * off <= room * room) }"; then
        pass "$1"
    else
        fail "$1: '$2' is not within $4% of $3"
    fi
}

# as_user COMMAND_LINE: runs it as a plain user. Only in a guest.
as_user() { su user -c "$1"; }

# paranoid LEVEL: sets perf_event_paranoid until the script ends. Only in a guest.
paranoid() { echo "$1" >/proc/sys/kernel/perf_event_paranoid; }

# hottest FILE: the symbol with the most samples, as perf reads them.
hottest() {
    perf report -i "$1" --stdio --no-children -g none --sort symbol 2>&1 | grep -v '^#' | grep -m1 '%'
}

# stand_in ARGUMENT...: evc under the name perf.
stand_in() {
    [ -e stand-in/perf ] || { mkdir stand-in && ln -s "$(command -v evc)" stand-in/perf; }
    stand-in/perf "$@"
}

# shape: counts, with their values and padding taken out. Aggregation ids such as S0-D1 or CPU3, and the decimals of a value, stay.
shape() {
    sed -E -e '/^# started on/s/on .*//' -e 's/(^|[ ;"(])[-+]?[0-9]+/\1N/g' -e ':again' -e 's/(N\.0*)[1-9]/\10/' -e 't again' \
        -e 's/ +/ /g' -e 's/^ | $//g' -e 's/ #+$//'
}

# like_perf ARGUMENT...: `perf stat` and evc under that name print the same shape and exit with the same status.
like_perf() {
    local program
    for program in perf stand_in; do
        LC_ALL=C $program stat --log-fd 3 "$@" 3>counts >/dev/null 2>"$program.errors"
        { echo "status $?"; shape <counts; } >"$program.shape"
    done
    if cmp -s perf.shape stand_in.shape; then
        pass "like perf: $*"
    else
        fail "unlike perf: $*: $(diff perf.shape stand_in.shape; cat stand_in.errors)"
    fi
}
