"""Counting on modelled machines, over the lab's fake kernel, and as a plain user."""

import sys
from pathlib import Path

import pytest
from workloads import in_new_process

sys.path.append(str(Path(__file__).parents[3] / "tests/lab"))
import harness


def on_model(name, code):
    in_new_process(code, **harness.selectors(harness.machine(name)), LD_PRELOAD=str(harness.fake_kernel("cc")))


def test_a_bare_name_is_never_one_core_types_part():
    on_model("alderlake", """
        with evc.count("cpu_core/instructions/,cpu_atom/instructions/", cpus="0-23") as parts:
            pass
        with evc.count(define="ipc=instructions / cycles", cpus="0-23", by="cpu") as counts:
            pass
        whole = sum(parts.to_dict().values())
        assert counts["instructions"].value == whole and counts["instructions"].core_type is None
        assert sum(place["instructions"].value for place in counts.places.values()) == whole
        assert "ipc" not in counts and counts["cpu_atom/ipc/"].core_type == "cpu_atom"
    """)


def test_groups_that_differ_in_their_modifiers_have_two_keys():
    on_model("alderlake", """
        with evc.count("{cycles}:u,{cycles}:k") as counts:
            pass
        assert list(counts) == ["cycles:u", "cycles:k"], list(counts)
    """)


def test_a_packages_event_beside_a_tasks_is_system_wide():
    on_model("sapphirerapids", """
        with evc.count("power/energy-pkg/,cycles") as counts:
            pass
        for each in (counts, evc.run(["true"], "power/energy-pkg/,cycles")):
            assert [record["system_wide"] for record in each.to_records()] == [True, False]
            assert "whole system" in str(each)
    """)


@pytest.mark.skipif(Path("/proc/sys/kernel/perf_event_paranoid").read_text() != "2\n", reason="no fallback here")
def test_a_metric_that_fell_back_says_so():
    in_new_process("""
        import ctypes, pytest
        if os.getuid() == 0:
            os.setuid(65534)
            # A process that has changed its user cannot be counted until it makes itself dumpable.
            ctypes.CDLL(None).prctl(PR_SET_DUMPABLE := 4, 1)
        with evc.count(define="twice=2 * faults") as counts:
            touch_pages()
        assert counts["twice"].name == "twice:u" and counts["twice:u"].value >= 2 * PAGES
        with pytest.raises(evc.Error):
            evc.measure(touch_pages, "faults", strict=True)
    """)
