"""Counting on the running kernel, with software events."""

import mmap
import os
import pickle
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from html.parser import HTMLParser

import perf_evc as evc
import pytest

PAGES = 2000


def touch_pages():
    with mmap.mmap(-1, PAGES * mmap.PAGESIZE) as memory:
        for page in range(PAGES):
            memory[page * mmap.PAGESIZE] = 1


def is_about(count, truth):
    return truth <= count < truth + PAGES / 2


def descriptors():
    return len(os.listdir("/proc/self/fd"))


def test_a_block_is_counted_and_no_more():
    with evc.count("{task-clock,faults}:u") as counts:
        touch_pages()
        so_far = counts["faults"].value
        touch_pages()
    touch_pages()
    assert is_about(so_far, PAGES) and is_about(counts["faults"].value, 2 * PAGES)
    assert counts["faults"].state == "exact" and counts["task-clock"].unit == "msec"
    assert len(counts) == 2 and "cycles" not in counts and counts.elapsed > 0
    assert pickle.loads(pickle.dumps(counts)) == counts


def test_old_and_new_threads_are_counted_once():
    with ThreadPoolExecutor(1) as pool:
        pool.submit(int).result()
        own = evc.count("faults:u", tid=threading.get_native_id())
        with evc.count("faults:u") as everywhere, own as here:
            pool.submit(touch_pages).result()
            with ThreadPoolExecutor(1) as new_pool:
                new_pool.submit(touch_pages).result()
    assert is_about(everywhere["faults:u"].count, 2 * PAGES) and is_about(here["faults:u"].count, 0)


def test_an_exception_keeps_the_counts_and_closes_the_events():
    before = descriptors()
    with pytest.raises(ZeroDivisionError) as _traceback, evc.count("faults:u") as counts:
        touch_pages()
        raise ZeroDivisionError
    assert is_about(counts["faults:u"].count, PAGES) and descriptors() == before


def test_what_is_not_counted_has_no_value():
    with evc.count("software/config=999,name=absent/u,faults:u") as counts:
        pass
    assert (counts["absent"].value, counts["absent"].state) == (None, "unsupported")
    assert counts.notes and counts.notes[0] in str(counts)


def test_metrics_come_behind_the_events():
    with evc.count("faults:u", define=["twice[x]=2 * faults:u", "none=1 / (faults:u - faults:u)"]) as counts:
        touch_pages()
    assert counts["twice"].value == 2 * counts["faults:u"].value and counts["twice"].unit == "x"
    assert counts["none"].value is None and counts["none"].problem
    assert [record["kind"] for record in counts.to_records()][-3:] == ["event", "metric", "metric"]
    with pytest.raises(evc.Error) as caught, evc.count(metrics="no_such_metric"):
        pass
    assert caught.value.kind == "unknown-metric"


def test_records_have_each_mention():
    with evc.count(["faults:u", "faults:u"]) as counts:
        touch_pages()
    first, second = counts.to_records()
    assert first["name"] == second["name"] == "faults:u" and is_about(second["value"], PAGES)


def test_without_events_it_counts_what_stat_would():
    with evc.count() as counts:
        pass
    assert list(counts)[:4] == ["task-clock", "context-switches", "cpu-migrations", "page-faults"]


def test_cpus_alone_are_all_that_runs_there():
    cpu = min(os.sched_getaffinity(0))
    try:
        with evc.count("cpu-clock", cpus=[cpu]) as counts:
            time.sleep(0.05)
    except evc.Error as error:
        if error.kind != "permission" or "EVC_REQUIRE_PRIVILEGES" in os.environ:
            raise
        pytest.skip(str(error))
    assert counts["cpu-clock"].value >= 49


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ({"pid": -1}, ValueError),
        ({"pid": []}, ValueError),
        ({"pid": "self"}, TypeError),
        ({"pid": 1, "cgroup": "x"}, ValueError),
        ({"pid": 2**31 - 1}, evc.Error),
        ({"cpus": "3-1"}, evc.Error),
        ({"cgroup": "no/such/cgroup"}, evc.Error),
        ({"events": ""}, evc.Error),
        ({"events": []}, evc.Error),
        ({"events": evc.Machine.model("alderlake").compile("faults")}, evc.Error),
    ],
)
def test_bad_arguments_are_refused(arguments, error):
    with pytest.raises(error), evc.count(**{"events": "faults:u"} | arguments):
        pass


def test_users_text_stays_text():
    class Cells(HTMLParser):
        tags, texts = set(), []

        def handle_starttag(self, tag, attrs):
            self.tags.add(tag)

        def handle_data(self, data):
            self.texts.append(data)

    name = "<script>&amp;</script>"
    with evc.count(f"software/config=999,name='{name}'/u") as counts:
        pass
    page = Cells()
    page.feed(counts._repr_html_() + evc.Machine.live().compile(f"faults/name='{name}'/")._repr_html_())
    assert page.tags == {"table", "thead", "tbody", "tr", "th", "td", "pre"} and page.texts.count(name) == 2
    assert str(counts).splitlines()[1].split() == [name, "-", "unsupported"]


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


def test_a_forked_child_that_leaves_the_block_stops_nothing():
    parent = os.getpid()
    try:
        with evc.count("faults:u", tid=threading.get_native_id()) as counts:
            if child := os.fork():
                os.waitpid(child, 0)
                touch_pages()
    finally:
        if os.getpid() != parent:
            os._exit(0)
    assert counts["faults:u"].value >= PAGES


def test_a_missing_pmu_spoils_no_other_event():
    with evc.count("cycles:u,faults:u") as counts:
        touch_pages()
    assert is_about(counts["faults:u"].value, PAGES)
