"""Counting on the running kernel, with software events."""

import os
import pickle
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from html.parser import HTMLParser

import perf_evc as evc
import pytest
from workloads import PAGES, descriptors, is_about, touch_pages


def test_a_block_is_counted_and_no_more():
    with evc.count("{task-clock,faults}:u") as counts:
        touch_pages()
        so_far, pickled = counts["faults"].value, pickle.dumps(counts)
        touch_pages()
    touch_pages()
    assert is_about(so_far, PAGES) and is_about(counts["faults"].value, 2 * PAGES)
    assert counts["faults"].state == "exact" and counts["task-clock"].unit == "msec"
    assert len(counts) == 2 and "cycles" not in counts and counts.elapsed > 0
    assert pickle.loads(pickle.dumps(counts)) == counts and is_about(pickle.loads(pickled)["faults"].value, PAGES)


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
        ({"thread": True, "pid": 1}, ValueError),
        ({"thread": True, "children": True}, ValueError),
        ({"by": "cpus"}, ValueError),
        ({"by": "cgroup"}, ValueError),
        ({"cgroup": ["a", "b"]}, ValueError),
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


def test_a_block_can_be_entered_by_hand_and_used_as_a_decorator():
    counts = evc.count("faults:u").__enter__()
    touch_pages()
    assert is_about(counts["faults:u"].value, PAGES)
    assert evc.count("faults:u")(descriptors)() > descriptors()


def test_counters_start_stop_and_subtract():
    before = descriptors()
    with evc.Counters("faults:u", define="twice=2 * faults:u") as counters:
        unstarted = counters.read()
        counters.start()
        touch_pages()
        earlier = counters.read()
        counters.stop()
        touch_pages()
        counters.start()
        touch_pages()
        later = counters.read()
    assert descriptors() == before and unstarted["faults:u"].value is None
    assert is_about(later["faults:u"].value, 2 * PAGES) and (later - unstarted).to_dict() == later.to_dict()
    faults = later["faults:u"].value - earlier["faults:u"].value
    assert (later - earlier).to_dict() == {"faults:u": faults, "twice": 2 * faults}
    with pytest.raises(ValueError, match="closed"):
        counters.read()
    for first, second in [(earlier, later), (later, evc.Counters("faults:u").read())]:
        with pytest.raises(evc.Error):
            first - second
    for copy in (later - earlier, pickle.loads(pickle.dumps(later))):
        with pytest.raises(ValueError):
            copy - earlier


def test_one_thread_is_counted_alone():
    with ThreadPoolExecutor(1) as pool, evc.count("faults:u", thread=True) as counts:
        pool.submit(touch_pages).result()
        touch_pages()
    assert is_about(counts["faults:u"].value, PAGES)


def test_strict_refuses_what_is_not_exact():
    with evc.count("faults:u", strict=True) as counts:
        touch_pages()
    assert is_about(counts["faults:u"].value, PAGES)
    with pytest.raises(evc.Error), evc.count("software/config=999/u,faults:u", strict=True):
        pass
    # No context switch happens in user space, which shows only at the read.
    with pytest.raises(ZeroDivisionError), evc.count("cs:u", strict=True) as counts:
        raise ZeroDivisionError
    with pytest.raises(evc.Error, match="cs:u"):
        counts["cs:u"]


def test_each_cpu_has_its_own_counts_and_a_name_gives_the_total():
    allowed = os.sched_getaffinity(0)
    cpu = max(allowed)
    os.sched_setaffinity(0, [cpu])
    try:
        with evc.count("faults:u", define="twice=2 * faults:u", thread=True, by="cpu") as counts:
            touch_pages()
    finally:
        os.sched_setaffinity(0, allowed)
    assert is_about(counts["faults:u"].value, PAGES) and counts["faults:u"].state == "exact"
    assert counts.places[cpu].to_dict() == counts.to_dict() and allowed <= set(counts.places)
    assert {record["cpu"] for record in counts.to_records() if record["value"]} == {cpu}
    assert str(counts).startswith("CPU") and pickle.loads(pickle.dumps(counts)).places == counts.places


def test_each_thread_has_its_own_counts():
    with ThreadPoolExecutor(1) as pool:
        worker = pool.submit(threading.get_native_id).result()
        with evc.count("faults:u", by="thread") as counts:
            pool.submit(touch_pages).result()
    [busiest] = [record for record in counts.to_records() if record["value"] >= PAGES]
    assert busiest["thread"].endswith(f"-{worker}") and is_about(counts["faults:u"].value, PAGES)


def test_a_function_is_measured_without_the_reads():
    counts = evc.measure(touch_pages, "faults:u", repeat=3, define="twice=2 * faults:u")
    assert PAGES <= counts["faults:u"].value < PAGES + 10 and counts["faults:u"].standard_error < 10
    assert counts["twice"].value == pytest.approx(2 * counts["faults:u"].value)
    with pytest.raises(ZeroDivisionError):
        evc.measure(lambda: 1 / 0, "faults:u")
    with pytest.raises(ValueError):
        evc.measure(int, "faults:u", repeat=0)
    with pytest.raises(evc.Error):
        evc.measure(int, "software/config=999/u,faults:u", strict=True)


def test_a_functions_work_in_other_threads_gets_a_note():
    def spin():
        end = time.thread_time() + 0.02
        while time.thread_time() < end:
            pass

    with ThreadPoolExecutor(1) as pool:
        assert "other threads" in "".join(evc.measure(lambda: pool.submit(spin).result(), "faults:u").notes)
    assert evc.measure(spin, "faults:u").notes == []
