"""Asks libpfm4 for its events and their encodings, as if it ran on a CPU of our choice."""
import ctypes
import os
from collections.abc import Iterator
from ctypes import POINTER, byref, c_char_p, c_int, c_size_t, c_uint, c_uint64, c_void_p
from dataclasses import dataclass

PERF_EVENT_EXT, USER_AND_KERNEL, UNIT_MASK, MOST_PMUS = 2, 0b1001, 1, 2000


class PmuInfo(ctypes.Structure):
    _fields_ = (("name", c_char_p), ("desc", c_char_p), ("size", c_size_t), ("pmu", c_int), ("type", c_int),
                ("nevents", c_int), ("first_event", c_int), ("rest", c_int * 4))


class EventInfo(ctypes.Structure):
    _fields_ = (("name", c_char_p), ("desc", c_char_p), ("equiv", c_char_p), ("size", c_size_t), ("code", c_uint64),
                ("pmu", c_int), ("dtype", c_int), ("idx", c_int), ("nattrs", c_int), ("rest", c_int * 2))


class AttributeInfo(ctypes.Structure):
    _fields_ = (("name", c_char_p), ("desc", c_char_p), ("equiv", c_char_p), ("size", c_size_t), ("code", c_uint64),
                ("type", c_int), ("idx", c_int), ("ctrl", c_int), ("flags", c_uint), ("default", c_uint64))


class Request(ctypes.Structure):
    _fields_ = (("attr", c_void_p), ("fstr", POINTER(c_char_p)), ("size", c_size_t), ("rest", c_int * 4))


@dataclass(frozen=True)
class Encoding:
    """The words of a perf_event_attr that a name can set."""
    type: int
    config: int
    config1: int
    period: int
    flags: int


class Libpfm:
    """The library with one PMU. It has global state, so only the newest of these may be used."""

    def __init__(self, pmu: str) -> None:
        os.environ["LIBPFM_FORCE_PMU"] = pmu
        self.library = ctypes.CDLL("libpfm.so.4")
        self.library.pfm_terminate()
        if self.library.pfm_initialize() != 0:
            raise RuntimeError("libpfm4 does not start")
        self.pmu = next(info for info in self.pmus() if info.name.decode() == pmu)

    def pmus(self) -> Iterator[PmuInfo]:
        for number in range(MOST_PMUS):
            info = PmuInfo(size=ctypes.sizeof(PmuInfo))
            if self.library.pfm_get_pmu_info(number, byref(info)) == 0:
                yield info

    def events(self) -> Iterator[tuple[str, list[str]]]:
        """Each event, with its unit masks."""
        index = self.pmu.first_event
        while index != -1:
            event = EventInfo(size=ctypes.sizeof(EventInfo))
            self.library.pfm_get_event_info(index, PERF_EVENT_EXT, byref(event))
            masks = []
            for number in range(event.nattrs):
                attribute = AttributeInfo(size=ctypes.sizeof(AttributeInfo))
                self.library.pfm_get_event_attr_info(index, number, PERF_EVENT_EXT, byref(attribute))
                if attribute.type == UNIT_MASK:
                    masks.append(attribute.name.decode())
            yield event.name.decode(), masks
            index = self.library.pfm_get_event_next(index)

    def names(self) -> list[str]:
        """Each event with each of its unit masks, and alone, where the library takes that."""
        names = (name for event, masks in self.events() for name in [event, *(f"{event}:{mask}" for mask in masks)])
        return [name for name in names if self.encode(name)]

    def encode(self, name: str) -> Encoding | None:
        # PMUs that were forced earlier stay active, and would answer first.
        name = name if "::" in name else f"{self.pmu.name.decode()}::{name}"
        attr = (c_uint64 * 32)()
        request = Request(attr=ctypes.addressof(attr), size=ctypes.sizeof(Request))
        if self.library.pfm_get_os_event_encoding(name.encode(), USER_AND_KERNEL, PERF_EVENT_EXT, byref(request)) != 0:
            return None
        return Encoding(type=attr[0] & 0xFFFF_FFFF, config=attr[1], config1=attr[7], period=attr[2], flags=attr[5])
