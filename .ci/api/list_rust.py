#!/usr/bin/env python3
"""list_rust.py RUSTDOC_JSON: prints one line for each thing in the library that a program can rely on.

Types go by their last name, so a module can move. Arguments have no names, so those can change.
"""
from __future__ import annotations

import json
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

Json = Any
# No stable program can name these.
UNSTABLE_TRAITS = {"Freeze", "StructuralPartialEq", "UnsafeUnpin", "TrivialClone"}


def tagged(node: Json) -> tuple[str, Json]:
    """The name and the content of one of rustdoc's enums."""
    return (node, None) if isinstance(node, str) else next(iter(node.items()))


def angled(parts: Iterable[str]) -> str:
    inside = ", ".join(parts)
    return f"<{inside}>" if inside else ""


def path(node: Json) -> str:
    name = str(node["path"]).rpartition("::")[2]
    match tagged(node["args"] or "none"):
        case "angle_bracketed", given:
            bound = [f"{each['name']} = {show(tagged(each['binding'])[1])}" for each in given["constraints"]]
            return name + angled([*map(show, given["args"]), *bound])
        case "parenthesized", given:
            return f"{name}({', '.join(map(show, given['inputs']))}){returning(given['output'])}"
    return name


def returning(output: Json) -> str:
    return f" -> {show(output)}" if output else ""


def bounds(nodes: Iterable[Json]) -> str:
    return " + ".join(map(show, nodes))


def show(node: Json) -> str:
    """A type, a bound or a generic argument, about as Rust writes it."""
    if isinstance(node, list):
        return bounds(node)
    match tagged(node):
        case "primitive" | "generic" | "lifetime" | "outlives", name:
            return str(name)
        case "type", inner:
            return show(inner)
        case "resolved_path", inner:
            return path(inner)
        case "trait_bound", inner:
            return ("?" if inner["modifier"] == "maybe" else "") + path(inner["trait"])
        case "impl_trait", inner:
            return f"impl {bounds(inner)}"
        case "dyn_trait", inner:
            return "dyn " + " + ".join(path(each["trait"]) for each in inner["traits"])
        case "use", inner:
            return "use" + angled(str(tagged(each)[1]) for each in inner)
        case "tuple", inner:
            return f"({', '.join(map(show, inner))})"
        case "slice", inner:
            return f"[{show(inner)}]"
        case "array", inner:
            return f"[{show(inner['type'])}; {inner['len']}]"
        case "borrowed_ref", inner:
            lifetime = f"{inner['lifetime']} " if inner["lifetime"] else ""
            return f"&{lifetime}{'mut ' * inner['is_mutable']}{show(inner['type'])}"
        case "raw_pointer", inner:
            return f"*{'mut' if inner['is_mutable'] else 'const'} {show(inner['type'])}"
        case "qualified_path", inner:
            return f"{show(inner['self_type'])}::{inner['name']}"
    raise ValueError(f"list_rust.py cannot show {node}")


def generics(node: Json) -> str:
    parts = []
    for parameter in node["params"]:
        kind, inner = tagged(parameter["kind"])
        if not inner.get("is_synthetic"):
            parts.append(parameter["name"] + (f": {bounds(inner['bounds'])}" if kind == "type" and inner["bounds"] else ""))
    for kind, inner in map(tagged, node["where_predicates"]):
        if kind == "bound_predicate":
            parts.append(f"{show(inner['type'])}: {bounds(inner['bounds'])}")
    return angled(parts)


class Api:
    def __init__(self, rustdoc: Path) -> None:
        described = json.loads(rustdoc.read_text())
        self.index: dict[str, Json] = described["index"]
        self.lines = set(self.promises(self.index[str(described["root"])], "evc"))

    def items(self, ids: Iterable[int | None]) -> list[Json]:
        return [self.index[str(number)] for number in ids if str(number) in self.index]

    def promises(self, item: Json, name: str) -> Iterator[str]:
        match tagged(item["inner"]):
            case "module", inner:
                for child in self.items(inner["items"]):
                    export = child["inner"].get("use")
                    for target in self.items([export["id"]]) if export else [child]:
                        yield from self.promises(target, f"{name}::{(export or child)['name']}")
            case "function", inner:
                inputs = ", ".join(show(kind) for _, kind in inner["sig"]["inputs"])
                unsafe = "unsafe " * inner["header"]["is_unsafe"]
                yield f"{name}: {unsafe}fn{generics(inner['generics'])}({inputs}){returning(inner['sig']['output'])}"
                if inner["header"]["is_const"]:
                    yield f"{name}: callable in constants"
            case "struct", inner:
                yield f"{name}: struct{generics(inner['generics'])}"
                yield from self.fields(item, name, inner["kind"])
                yield from self.implementations(name, inner["impls"])
            case "enum", inner:
                yield f"{name}: enum{generics(inner['generics'])}"
                yield from self.members(item, name, inner["variants"], complete=not inner["has_stripped_variants"])
                yield from self.implementations(name, inner["impls"])
            case "variant", inner:
                yield f"{name}: variant"
                yield from self.fields(item, name, inner["kind"])
            case "struct_field", inner:
                yield f"{name}: {show(inner)}"
            case ("constant" | "assoc_const" | "assoc_type" | "type_alias") as kind, inner:
                yield f"{name}: {kind} {show(inner['type'])}"
            case "trait", inner:
                required = (member["name"] for member in self.items(inner["items"])
                            if not member["inner"].get("function", {}).get("has_body"))
                yield f"{name}: trait{generics(inner['generics'])}({bounds(inner['bounds'])}) needs {sorted(required)}"
                yield from self.members(item, name, inner["items"], complete=False)
            case kind, _:
                raise ValueError(f"list_rust.py does not know what a {kind} promises")

    def fields(self, item: Json, name: str, shape: Json) -> Iterator[str]:
        _, inner = tagged(shape)
        if isinstance(inner, list):
            yield from self.members(item, name, inner, complete=None not in inner)
        elif inner:
            yield from self.members(item, name, inner["fields"], complete=not inner["has_stripped_fields"])

    def members(self, item: Json, name: str, ids: list[int | None], complete: bool) -> Iterator[str]:
        """If a struct literal or a match can name every member, then adding a member is a break too."""
        members = self.items(ids)
        for member in members:
            yield from self.promises(member, f"{name}::{member['name']}")
        if complete and "non_exhaustive" not in json.dumps(item["attrs"]):
            yield f"{name}: exactly {', '.join(sorted(member['name'] for member in members))}"

    def implementations(self, name: str, ids: list[int]) -> Iterator[str]:
        for block in self.items(ids):
            inner = block["inner"]["impl"]
            if inner["trait"] is None:
                yield from self.members(block, name, inner["items"], complete=False)
            elif not (inner["blanket_impl"] or inner["is_negative"] or path(inner["trait"]) in UNSTABLE_TRAITS):
                types = [f"; {member['name']} = {show(member['inner']['assoc_type']['type'])}"
                         for member in self.items(inner["items"]) if "assoc_type" in member["inner"]]
                yield f"{name}: impl {path(inner['trait'])} for {show(inner['for'])}{''.join(types)}"


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    print(*sorted(Api(Path(sys.argv[1])).lines), sep="\n")
