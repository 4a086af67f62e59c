"""Comparing commands, on the running kernel."""

import json
import mmap
import os
import signal
import statistics

import perf_evc as evc
import pytest
from workloads import in_new_process

SMALL = "dd if=/dev/zero of=/dev/null bs=8M count=1"
LARGE = ["dd", "if=/dev/zero", "of=/dev/null", "bs=32M", "count=1"]


def values(comparison, measure):
    return [record["value"] for record in comparison.to_records() if record["measure"] == measure]


def test_more_memory_is_found(tmp_path):
    comparison = evc.compare([SMALL, LARGE], runs=6)
    [change] = [change for change in comparison.changes if change.measure == "peak_memory"]
    assert (change.command, change.verdict) == (" ".join(LARGE), "higher") and 1 < change.low < change.change
    assert [comparison.judge(f"peak_memory {limit}") for limit in ("> +10%", "< -10%")] == ["failed", "passed"]
    assert len(values(comparison, "wall_time")) == 12 and json.loads(comparison.to_json())["rounds"] == 6
    assert "peak_memory" in repr(comparison) and "| `peak_memory` |" in comparison.to_markdown()
    with pytest.raises(evc.Error):
        comparison.judge("no_such_measure > +1%")

    comparison.save(tmp_path / "base.json")
    later = evc.compare({SMALL: LARGE}, runs=6).against(evc.Comparison.load(tmp_path / "base.json"))
    assert later.judge("peak_memory > +10%") == "failed" and "(baseline)" in later._repr_html_()


def test_events_input_and_preparation(tmp_path):
    (tmp_path / "in").write_text("x")
    options = {"input": tmp_path / "in", "prepare": f"printf p >>{tmp_path}/log", "runs": 2, "warmup": 1, "shell": True}
    comparison = evc.compare([f"cat >>{tmp_path}/log"], "faults:u", **options)
    assert (tmp_path / "log").read_text() == "pxpxpx"
    assert {record["measure"] for record in comparison.to_records()} == {"faults:u"}


def test_mistakes_are_explained_in_pythons_words():
    with pytest.raises(evc.Error, match="shell=True"):
        evc.compare(["true | true"])
    with pytest.raises(evc.Error, match="ignore_failure=True"):
        evc.compare(["false"])
    assert evc.compare(["false"], runs=1, ignore_failure=True).changes == []
    for commands, error in [("true", ValueError), ([[]], ValueError), ([], evc.Error), (["no-such-one"], evc.Error)]:
        with pytest.raises(error):
            evc.compare(commands)


def test_commands_stay_text():
    page = evc.compare(["true '<script>&amp;</script>'"], runs=1)._repr_html_()
    assert "<script>" not in page and "&lt;script&gt;&amp;amp;" in page


def test_an_interrupt_kills_the_command_and_keeps_the_whole_rounds(tmp_path):
    signal.signal(signal.SIGUSR1, signal.default_int_handler)
    log = tmp_path / "log"
    script = f"echo >>{log}; [ $(wc -l <{log}) -lt 3 ] || {{ kill -USR1 $PPID; exec sleep 100; }}"
    with pytest.raises(KeyboardInterrupt) as caught:
        evc.compare([script], shell=True, runs=10)
    assert len(values(caught.value.comparison, "wall_time")) == 2
    with pytest.raises(ChildProcessError):
        os.wait()


def test_a_small_commands_memory_does_not_depend_on_this_process(tmp_path):
    def peak():
        return statistics.median(values(evc.compare(["true"], runs=5), "peak_memory"))

    before = peak()
    _large, _many_small = b"x" * (100 << 20), [str(number) for number in range(500_000)]
    # This stands for the data of a large extension module.
    (tmp_path / "module").write_bytes(bytes(8 << 20))
    with open(tmp_path / "module") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY) as data:
        data.write(b"x" * len(data))
        assert peak() == pytest.approx(before, abs=1 << 20)


def test_sigchld_may_be_ignored():
    in_new_process("""
        import signal
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        assert all(record["value"] is not None for record in evc.compare(["true"], runs=2).to_records())
    """)
