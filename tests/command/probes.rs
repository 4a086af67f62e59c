//! Uprobes on the running kernel. The true counts follow from the programs in `tests/workloads/probed`.

use evc::{Plan, Target};

use crate::common::needs::{self, PRIVILEGES, can_count_tracepoints};
use crate::run::{Ran, shell};

const SOURCES: [(&str, &str); 5] = [
    ("plain.c", include_str!("../workloads/probed/plain.c")),
    ("tricky.c", include_str!("../workloads/probed/tricky.c")),
    ("shop.cpp", include_str!("../workloads/probed/shop.cpp")),
    ("shop.rs", include_str!("../workloads/probed/shop.rs")),
    ("stacks.go", include_str!("../workloads/probed/stacks.go")),
];

/// `count TERMS ARGUMENT...` counts the uprobe with those terms, and `strict` prints the status under `--strict`.
/// `attach TERMS COMMAND...` starts a build of `plain.c`, runs `$meanwhile`, and counts it with `-p`.
const FUNCTIONS: &str = r#"
count() { terms=$1; shift; evc stat -j -e "uprobe/$terms/" "$@"; }
strict() { terms=$1; shift; evc stat --strict -e "uprobe/$terms/" "$@" >/dev/null 2>&1; echo "strict $?"; }
attach() {
    terms=$1; shift; mkfifo input output
    "$@" <input >output &
    exec 3>input 4<output; read -r _ <&4; eval "$meanwhile"
    count "$terms" -p $! sh -c 'echo >&3; cat <&4'
}
tricky() { cc -O2 "$@" -c -DOTHER tricky.c -o other.o && cc -O2 "$@" tricky.c other.o -o p; }
"#;

fn can_probe() -> bool {
    let events = "uprobe/path='/proc/self/exe',offset=0,no-inherit/".parse();
    let Ok(events) = events else {
        needs::skip(PRIVILEGES, "the kernel has no uprobes");
        return false;
    };
    let open = || Plan::counting(&events, &Target::this_thread())?.open();
    can_count_tracepoints() && needs::permitted(PRIVILEGES, open()).is_some()
}

/// Runs `script` among the sources. `None` means that this system forbids probes.
fn probing(script: &str) -> Option<Ran> {
    let files = SOURCES.map(|(name, text)| format!("cat >{name} <<'END'\n{text}END\n")).concat();
    can_probe().then(|| shell(&[&files, FUNCTIONS, script].concat()))
}

/// Checks each row, as `10 exact`, and that the standard error has the `causes` and no other warning or error.
#[track_caller]
fn check(ran: &Ran, rows: &[&str], causes: &[&str]) {
    let objects = ran.err.lines().filter_map(|line| serde_json::from_str::<serde_json::Value>(line).ok());
    let row = |object: serde_json::Value| {
        let count = object["counter-value"].as_str()?.trim_end_matches(".000000");
        Some(format!("{count} {}", object["state"].as_str()?))
    };
    assert_eq!(Vec::from_iter(objects.filter_map(row)), rows, "{}", ran.err);
    let said = ran.err.lines().map(|line| line.trim_start_matches("# "));
    let said = said.filter(|line| line.starts_with("warning") || line.starts_with("error"));
    assert_eq!(said.clone().count(), causes.len(), "{}", ran.err);
    for (line, cause) in said.zip(causes) {
        assert!(line.contains(cause), "{cause}: {}", ran.err);
    }
}

#[test]
fn a_probe_is_placed_in_the_file_that_pre_has_built() {
    let script = r#"
        count "path='./p',symbol=f" --pre 'cc -O1 plain.c -o p' ./p 10
        count "path='./p',symbol=f" --pre 'cc -O1 -DMOVED plain.c -o p' ./p 10
        cc -O1 plain.c -o first; cp p second
        count "path='./p',symbol=f" --pre 'cat first >p' ./p 10
        count "path='./p',symbol=other" --pre 'cat second >p' ./p 10
        count "path='./p',symbol=f" -r 4 --pre 'cp first p; mv second first; cp p second' ./p 10
        count "path='./p',symbol=absent" --pre true ./p 10"#;
    let Some(ran) = probing(script) else { return };
    check(&ran, &["10 exact", "10 exact", "10 exact", "20 exact", "10 exact"], &["has no function `absent`"]);
    assert_eq!(ran.out, "10\n".repeat(8));
}

#[test]
fn a_file_that_changes_during_the_run_marks_the_count() {
    let script = r#"
        cc -O1 plain.c -o p; cp p copy
        count "path='./p',symbol=f" sh -c './p 3; cc -O1 -DMOVED plain.c -o p; ./p 10'
        strict "path='./p',symbol=f" sh -c 'rm p; cp copy p; ./p 10'
        count "path='./p',symbol=f" sh -c './p 3; cat copy copy >p'"#;
    let Some(ran) = probing(script) else { return };
    check(&ran, &["3 partial", "<not counted> never-scheduled"], &["was replaced", "was written to"]);
    assert_eq!(ran.out, "3\n10\nstrict 1\n3\n");
}

#[test]
fn probes_that_are_placed_late_are_still_told_apart() {
    let script = r#"evc stat -j --pre 'cc -O1 -DMOVED plain.c -o p' -e "uprobe/path=p,symbol=f/" \
        --define 'ratio=uprobe@path\=p\,symbol\=other@ / uprobe@path\=p\,symbol\=f@' ./p 10"#;
    let Some(ran) = probing(script) else { return };
    check(&ran, &["10 exact", "20 exact"], &[]);
}

#[test]
fn cpp_functions_go_by_their_names_in_the_source() {
    let script = r#"
        g++ -O1 -g shop.cpp -o p
        for name in shop::Cart::add "'shop::Cart::put(int)'" "'shop::Cart::put( double )'" shop::twice \
            "'shop::twice<long>'" _ZN4shop4Cart3addEi shop::Cart::put Cart::add shop::Cart::add,retprobe; do
            count "path=p,symbol=$name" ./p
        done"#;
    let Some(ran) = probing(script) else { return };
    let rows = ["3 exact", "5 exact", "7 exact", "11 exact", "11 exact", "3 exact", "3 exact"];
    check(&ran, &rows, &["2 functions called `shop::Cart::put`", "no function `Cart::add`", "will abort"]);
    for advice in
        ["symbol='shop::Cart::put(int)'", "symbol='shop::Cart::put(double)'", "mean `shop::Cart::add`"]
    {
        assert!(ran.err.contains(advice), "{}", ran.err);
    }
}

#[test]
fn rust_functions_do_so_in_both_manglings() {
    let script = r#"
        for flags in '' '-C symbol-mangling-version=v0'; do
            rustc $flags shop.rs -o p
            count path=p,symbol=shop::Cart::add ./p
            count path=p,symbol=shop::Cart::drop ./p
        done
        count path=p,symbol=shop::Cart::add,retprobe sh -c 'echo started >&2; ./p'"#;
    let Some(ran) = probing(script) else { return };
    check(&ran, &["3 exact", "1 exact", "3 exact", "1 exact", "3 exact"], &["a panic passes through"]);
    assert!(ran.err.find("will abort") < ran.err.find("started\n"), "{}", ran.err);
}

#[test]
fn bare_names_and_versions_are_found() {
    let script = r#"
        mkdir bin lib; cc -O1 plain.c -o bin/tool; PATH=$PWD/bin:$PATH
        count path=tool,symbol=f tool 10
        evc stat -j -e "uprobe/path=libc.so.6,symbol=getchar/" tool 1 wait </dev/null 2>&1 | grep -c '"counter-value"'
        echo 'void old(void) {} void new(void) {} __asm__(".symver old,g@V_1; .symver new,g@@V_2");' >g.c
        echo 'V_1 { local: old; new; }; V_2 {} V_1;' >versions
        cc -shared -fPIC -g g.c -Wl,--version-script=versions -o lib/libg.so.1
        echo 'void g(void); int main(void) { g(); g(); }' | cc -x c - -Llib -l:libg.so.1 -o p
        export LD_LIBRARY_PATH=$PWD/lib
        for name in g g@@V_2 g@V_1 g@V_3; do count path=libg.so.1,symbol=$name ./p; done
        count path=no-such-tool,symbol=f true"#;
    let Some(ran) = probing(script) else { return };
    check(
        &ran,
        &["10 exact", "2 exact", "2 exact", "0 exact"],
        &["no function `g@V_3`", "there is no `no-such-tool`"],
    );
    assert!(ran.err.contains("`g@@V_2` or `g@V_1`") && ran.out.ends_with("\n1\n"), "{}{}", ran.out, ran.err);
}

#[test]
fn a_debug_file_is_used_only_if_it_is_of_the_same_build() {
    let script = r#"
        for id in sha1 none; do
            cc -O1 -g -Wl,--build-id=$id plain.c -o p; cc -O1 -g -Wl,--build-id=$id -DMOVED plain.c -o moved
            objcopy --only-keep-debug p p.debug; objcopy --strip-all --add-gnu-debuglink=p.debug p
            count path=p,symbol=f ./p 10
            objcopy --only-keep-debug moved p.debug
            count path=p,symbol=f ./p 10
        done"#;
    let Some(ran) = probing(script) else { return };
    check(&ran, &["10 exact"; 2], &["has no function `f`"; 2]);
}

#[test]
fn inlined_calls_and_namesakes_mark_the_count() {
    let script = r#"
        for flags in -g '-gdwarf-4 -gz' '-g -flto -fwhole-program -rdynamic -u inlined'; do
            tricky $flags; count path=p,symbol=inlined ./p 10
        done
        tricky -g; strict path=p,symbol=inlined ./p 10; strict path=p,symbol=twin ./p 10
        count path=p,symbol=deep ./p 10
        count path=p,symbol=twin ./p 10 2>said; cat said >&2
        for offset in $(grep -o 'offset=0x[0-9a-f]*' said); do count path=p,$offset ./p 10; done
        tricky; count path=p,symbol=inlined ./p 10; strict path=p,symbol=inlined ./p 10"#;
    let Some(ran) = probing(script) else { return };
    let rows =
        ["0 partial", "0 partial", "0 partial", "10 exact", "10 partial", "10 exact", "10 exact", "0 exact"];
    check(
        &ran,
        &rows,
        &["were inlined", "were inlined", "were inlined", "static namesake", "may have been inlined"],
    );
    assert_eq!(ran.out, "strict 1\nstrict 1\nstrict 0\n");
}

#[test]
fn returns_that_the_kernel_drops_mark_the_count() {
    let script = r#"
        tricky -g; deep=path=p,symbol=deep,retprobe
        count $deep ./p 64; count $deep ./p 65; count $deep,no-inherit ./p 1000; count $deep -a ./p 1000
        count $deep sh -c './p 50; ./p 50'
        strict $deep ./p 1000"#;
    let Some(ran) = probing(script) else { return };
    check(
        &ran,
        &["64 exact", "64 partial", "64 partial", "64 partial", "100 exact"],
        &["not seen to return"; 3],
    );
    assert!(ran.err.contains("936 calls") && ran.out == "strict 1\n", "{}{}", ran.out, ran.err);
}

#[test]
#[cfg(target_arch = "x86_64")]
fn an_instruction_that_the_kernel_refuses_has_no_count() {
    let script = r#"
        tricky -g; strict path=p,symbol=locked ./p 10
        evc stat -j -e '{uprobe/path=p,symbol=locked/,uprobe/path=p,symbol=deep/}' ./p 10
        count path=p,symbol=locked,offset=4 ./p 10
        count path=p,symbol=locked -p $$ true
        evc record -e uprobe/path=p,symbol=locked/ ./p 10"#;
    let Some(ran) = probing(script) else { return };
    let refused = "<not supported> unsupported";
    check(&ran, &[refused, "10 exact", "10 exact", refused], &["cannot put a probe on the instruction"; 3]);
    assert_eq!(ran.out, "strict 1\n");
}

#[test]
fn an_offset_past_the_file_has_no_count() {
    let Some(ran) = probing("count path=sh,offset=0xffffffffffffffff true") else { return };
    check(&ran, &["<not supported> unsupported"], &["past the file's end"]);
}

#[test]
fn a_recording_probes_a_running_process_in_its_own_file() {
    let script = r#"cc -O1 plain.c -o p; meanwhile='rm p'
        count() { terms=$1; shift; evc record -N -e "uprobe/$terms/" "$@"; }
        attach "path='./p',symbol=f" ./p 10 wait"#;
    let Some(ran) = probing(script) else { return };
    assert!(ran.err.contains("evc record: 10 samples"), "{}", ran.err);
}

#[test]
fn a_running_process_is_probed_in_its_own_file() {
    let build = "cc -O1 plain.c -o p; cc -O1 -DMOVED plain.c -o moved\n";
    for script in [
        r#"attach "path='./p',symbol=f" unshare -m sh -c 'mount --bind moved p && exec ./p 10 wait'"#,
        r#"mkdir own; attach "path='own/p',symbol=f" unshare -m sh -c 'mount -t tmpfs none own && cp p own && exec own/p 10 wait'"#,
        r#"attach "path='./p',symbol=f" unshare -m sh -c 'mount --bind moved p && echo && read _ && ./p 10'"#,
        r#"meanwhile='mv moved p'; attach "path='./p',symbol=f" ./p 10 wait"#,
        r#"mkdir far; mv p far/tool; attach path=tool,symbol=f far/tool 10 wait"#,
    ] {
        let Some(ran) = probing(&[build, script].concat()) else { return };
        check(&ran, &["10 exact"], &[]);
    }
}

#[test]
fn processes_with_different_files_mark_the_count() {
    let script = r#"
        cc -O1 plain.c -o p; mkfifo held said; ./p 0 wait <held >said & old=$!
        exec 5>held 6<said; read -r _ <&6
        cc -O1 -DMOVED plain.c -o p
        count() { terms=$1; shift 2; both=$old,$1; shift; evc stat -j -e "uprobe/$terms/" -p $both "$@"; }
        attach "path='./p',symbol=f" ./p 0 wait; echo >&5; cat <&6"#;
    let Some(ran) = probing(script) else { return };
    check(&ran, &["0 partial"], &["have different files"]);
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_go_function_is_counted_once_for_each_call_and_takes_no_return_probe() {
    let script = r#"
        command -v go >/dev/null || exit 77
        GOCACHE=$PWD/cache go build -o p stacks.go
        for name in small medium large; do count path=p,symbol=main.$name ./p; done
        count path=p,symbol=main.small,retprobe ./p
        evc parse uprobe/path=p,symbol=main.small,retprobe/"#;
    let Some(ran) = probing(script) else { return };
    if ran.status == 77 {
        return needs::skip(PRIVILEGES, "Go is not installed");
    }
    check(&ran, &["1000 exact"; 3], &["would kill the Go program"; 2]);
}

/// The function is written by hand. It has the name of a Go function, and jumps back to its start once.
#[test]
#[cfg(target_arch = "x86_64")]
fn a_go_function_with_an_unknown_check_is_an_estimate() {
    let script = r#"
        cat >old.s <<'END'
        .section .go.buildinfo,"a"; .byte 0
        .section .note.GNU-stack,""
        .text; .globl main; .type main.f, @function
        main: mov $2, %eax
        main.f: dec %eax; jnz 1f; ret
        1: jmp main.f
        .size main.f, . - main.f
END
        cc old.s -o p; count path=p,symbol=main.f ./p; strict path=p,symbol=main.f ./p"#;
    let Some(ran) = probing(script) else { return };
    check(&ran, &["2 estimated"], &["may be counted too often"]);
    assert_eq!(ran.out, "strict 1\n");
}

#[test]
fn a_recording_is_warned_of_what_its_probe_misses() {
    let script = "tricky -g; evc record -e uprobe/path=p,symbol=twin/ ./p 10
        evc record --strict -e uprobe/path=p,symbol=twin/ ./p 10";
    let Some(ran) = probing(script) else { return };
    check(&ran, &[], &["warning: `twin` in", "error: `twin` in"]);
}
