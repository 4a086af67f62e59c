"""Machines and events. Expected numbers are from the kernel's ABI and Intel's tables."""

import pickle
import struct
from pathlib import Path

import perf_evc as evc
import pytest

SNAPSHOT = Path(__file__).parents[3] / "machines/alderlake.json"


@pytest.fixture(scope="module")
def alderlake():
    return evc.Machine.model("alderlake")


def test_a_hybrid_machine_has_a_group_for_each_core_type(alderlake):
    events = alderlake.compile("{cycles,instructions}:u")
    assert [event.leader for event in events] == [0, 0, 2, 2]
    assert (events[0].name, events[0].cpus) == ("cpu_atom/cycles/", tuple(range(16, 24)))
    assert (events[0].attr.config, events[0].attr.exclude_kernel) == (8 << 32, 1)
    assert events[-1].pmu == "cpu_core" and events[2:] == (events[2], events[3])
    assert events.notes and "cpu_atom/cycles/" in repr(events)


def test_an_attr_is_the_kernels_struct(alderlake):
    event, figure = alderlake.compile(["mem_load_retired.l3_miss", "duration_time"])
    raw = bytes(event.attr)
    assert struct.unpack_from("IIQ", raw) == (4, len(raw), 0x20D1)
    assert figure.attr is None and figure.unit == "ns"
    assert not hasattr(event.attr, "no_such_field")
    assert {event} == set(alderlake.compile("mem_load_retired.l3_miss"))


def test_a_snapshot_is_a_machine(alderlake, tmp_path):
    assert list(evc.Machine.from_snapshot(SNAPSHOT).compile("cycles")) == list(alderlake.compile("cycles"))
    (tmp_path / "bad.json").write_text("{")
    for name in ("bad.json", "missing.json"):
        with pytest.raises(evc.Error) as caught:
            evc.Machine.from_snapshot(tmp_path / name)
        assert caught.value.kind == "file"


def test_an_error_has_a_kind_a_place_and_suggestions(alderlake):
    expression = "faults/name='größe'/,cylces"
    with pytest.raises(evc.Error, match="did you mean `cycles`") as caught:
        alderlake.compile(expression)
    for error in (caught.value, pickle.loads(pickle.dumps(caught.value))):
        assert (error.kind, error.suggestions[0]) == ("unknown-event", "cycles")
        assert expression[slice(*error.span)] == "cylces"


def test_a_mistyped_model_is_suggested():
    with pytest.raises(evc.Error) as caught:
        evc.Machine.model("alderlak")
    assert caught.value.suggestions == ["alderlake"] and "alderlake" in evc.Machine.models()


def test_a_small_core_has_six_general_counters(alderlake):
    six, seven = ("{" + ",".join(["cpu_atom/branches/"] * size) + "}" for size in (6, 7))
    fits = alderlake.compile([six, seven]).check()
    assert [(len(fit.events), fit.verdict) for fit in fits] == [(6, "fits"), (7, "does-not-fit")]


def test_events_and_metrics_are_listed(alderlake):
    [entry] = alderlake.events("mem_load_retired.l3_miss")
    assert (entry.expression, entry.source) == ("cpu_core/mem_load_retired.l3_miss/", "vendor")
    assert {entry.pmu for entry in alderlake.metrics() if entry.name == "tma_retiring"} == {"cpu_atom", "cpu_core"}


def test_libpfm4s_spelling():
    assert evc.Machine.model("sapphirerapids").compile("MEM_LOAD_RETIRED:L3_MISS", pfm=True)[0].attr.config == 0x20D1


def test_machines_and_events_can_be_pickled(alderlake, tmp_path):
    (tmp_path / "m.json").write_bytes(SNAPSHOT.read_bytes())
    machines = [alderlake, evc.Machine.from_snapshot(tmp_path / "m.json"), evc.Machine.live()]
    (tmp_path / "m.json").unlink()
    for machine, expression in zip(machines, ["{cycles,r1a8}:upp,duration_time"] * 2 + ["faults:k,mem:0x1000/8:w"]):
        events = machine.compile(expression)
        machine_copy, list_copy, event_copies = pickle.loads(pickle.dumps((machine, events, list(events))))
        assert list(machine_copy.compile(expression)) == list(list_copy) == event_copies == list(events)
