"""Counting commands."""

import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import perf_evc as evc
import pytest
from workloads import PAGES, descriptors, in_new_process


def test_a_command_is_counted_with_its_children(tmp_path):
    def faults(pages):
        code = f"import mmap; m = mmap.mmap(-1, {pages} * mmap.PAGESIZE); m[::mmap.PAGESIZE] = bytes({pages})"
        return evc.run(["sh", "-c", '"$0" -c "$1"; true', sys.executable, code], events="faults:u")["faults:u"].count

    assert faults(PAGES + 1) - faults(1) == pytest.approx(PAGES, rel=0.1)
    assert evc.run(["/bin/sh", "-c", "echo $A$HOME >out"], "faults:u", cwd=tmp_path, env={"A": "b"}).returncode == 0
    assert (tmp_path / "out").read_text() == "b\n"


def test_a_commands_status_is_as_in_subprocess():
    assert [evc.run(["sh", "-c", end], "faults:u").returncode for end in ("exit 3", "kill -9 $$")] == [3, -9]
    with pytest.raises(evc.Error) as caught:
        evc.run(["no-such-program"], "faults:u")
    assert caught.value.errno == 2
    with pytest.raises(evc.Error, match="cannot enter '/no/such/folder'"):
        evc.run(["true"], "faults:u", cwd="/no/such/folder")
    with pytest.raises(ValueError):
        evc.run("true")


def test_a_command_with_bad_events_never_runs(tmp_path):
    with pytest.raises(evc.Error):
        evc.run(["touch", tmp_path / "ran"], "fualts")
    with pytest.raises(ChildProcessError):
        os.wait()
    assert not (tmp_path / "ran").exists()


def test_other_threads_run_while_a_command_does(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    # Each waits for the other, so this ends with 0 only if the GIL is free.
    with ThreadPoolExecutor(1) as pool:
        pool.submit((tmp_path / "pipe").write_text, "word\n")
        assert evc.run(["timeout", "10", "grep", "-q", "word", tmp_path / "pipe"], "faults:u").returncode == 0


def test_an_interrupt_ends_the_command():
    main = threading.main_thread().ident
    threading.Timer(0.3, signal.pthread_kill, (main, signal.SIGUSR1)).start()
    signal.signal(signal.SIGUSR1, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        evc.run(["sleep", "1000"], "faults:u")
    with pytest.raises(ChildProcessError):
        os.wait()


@pytest.mark.parametrize(
    "arguments",
    [
        {"input": b"x\r\n" * 200_000, "capture_output": True},
        {"input": "größe\r\n", "capture_output": True, "text": True},
        {"input": b"", "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT},
        {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "timeout": 60},
        {"stdin": subprocess.PIPE, "capture_output": True},
    ],
)
@pytest.mark.parametrize("script", ["cat; echo late >&2; exit 2", "echo a; (sleep 0.05; echo b >/dev/stdout) &"])
def test_streams_are_as_in_subprocess(script, arguments):
    before = descriptors()
    ours = evc.run(["sh", "-c", script], "faults:u", **arguments)
    theirs = subprocess.run(["sh", "-c", script], **arguments)
    assert (ours.returncode, ours.stdout, ours.stderr) == (theirs.returncode, theirs.stdout, theirs.stderr)
    assert ours["faults:u"].value > 0 and descriptors() == before


def test_output_can_go_to_a_file(tmp_path):
    with open(tmp_path / "out", "w") as file:
        evc.run(["sh", "-c", "echo a; echo b >&2"], "faults:u", stdout=file, stderr=subprocess.STDOUT)
    assert (tmp_path / "out").read_text() == "a\nb\n"


def test_a_failure_has_the_counts():
    with pytest.raises(subprocess.CalledProcessError) as caught:
        evc.run(["sh", "-c", "echo why >&2; exit 3"], "faults:u", check=True, capture_output=True, text=True)
    assert (caught.value.returncode, caught.value.stderr) == (3, "why\n") and caught.value.counts["faults:u"].value


@pytest.mark.parametrize("script", ["trap '' TERM; echo a; exec sleep 30", "echo a; sleep 3 &"])
def test_a_timeout_has_the_output_and_the_counts(script):
    before = descriptors()
    with pytest.raises(subprocess.TimeoutExpired) as caught:
        evc.run(["sh", "-c", script], "faults:u", timeout=0.5, capture_output=True)
    assert caught.value.stdout == b"a\n" and caught.value.counts["faults:u"].value and descriptors() == before
    with pytest.raises(ChildProcessError):
        os.wait()


def test_counts_are_kept_when_sigchld_is_ignored():
    in_new_process("""
        import signal
        from concurrent.futures import ThreadPoolExecutor
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        run = lambda: evc.run(["sh", "-c", "exit 3"], "faults:u")
        here, elsewhere = run(), ThreadPoolExecutor().submit(run).result()
        assert here.returncode == 3 and signal.getsignal(signal.SIGCHLD) == signal.SIG_IGN
        assert elsewhere.returncode is None and "SIGCHLD" in elsewhere.notes[-1]
        assert here["faults:u"].value > 0 and elsewhere["faults:u"].value > 0
    """)


def test_a_commands_cpus_add_up():
    counts = evc.run(["true"], "faults:u,user_time", by="cpu")
    assert 0 < counts["faults:u"].value == sum(place["faults:u"].value for place in counts.places.values())
    assert [record["name"] for record in counts.to_records() if "cpu" not in record] == ["user_time"]
