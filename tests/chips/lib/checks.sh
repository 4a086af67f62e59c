# What the scripts for real kernels share. It is put in front of each, and makes it fail if a check did.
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
