#!/usr/bin/env python3
"""list_c.py HEADER: prints one line for each thing in the C header that a program can rely on.

Parameters have no names, so those can change. A struct can gain fields at its end, and an enum can gain values.
"""
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pycparser import c_ast, c_generator, c_parser  # type: ignore[import-untyped]

# pycparser cannot read the system's headers, and needs to know only that these names are types.
STANDARD_TYPES = ["bool", "size_t", *(f"{sign}int{bits}_t" for sign in ("", "u") for bits in (8, 16, 32, 64))]


def declarations(header: Path) -> list[Any]:
    prelude = "".join(f"typedef int {name};\n" for name in STANDARD_TYPES)
    text = prelude + re.sub(r"^#include.*", "", header.read_text(), flags=re.MULTILINE)
    code = subprocess.run(["cc", "-E", "-P", "-"], input=text, text=True, stdout=subprocess.PIPE, check=True).stdout
    return list(c_parser.CParser().parse(code).ext[len(STANDARD_TYPES):])


def without_names(node: Any) -> Any:
    if isinstance(node, c_ast.TypeDecl):
        node.declname = None
    for child in node:
        without_names(child)
    return node


def type_of(declaration: Any) -> str:
    return str(c_generator.CGenerator().visit(c_ast.Typename(None, [], None, without_names(declaration.type))))


def promises(declaration: Any) -> Iterator[str]:
    name = declaration.name
    match getattr(declaration.type, "type", None):
        case c_ast.Struct(decls=fields) if isinstance(declaration, c_ast.Typedef):
            yield f"{name}: struct"
            for position, field in enumerate(fields or []):
                yield f"{name}.{field.name}: field {position}, {type_of(field)}"
        case c_ast.Enum(values=values) if values:
            yield f"{name}: enum"
            number = -1
            for value in values.enumerators:
                number = int(value.value.value, 0) if value.value else number + 1
                yield f"{value.name}: {name} {number}"
        case _:
            yield f"{name}: {type_of(declaration)}"


def flags(header: Path) -> Iterator[str]:
    """A program has each flag's value compiled in. `EVC_VERSION` is the one macro that may change."""
    for name, value in re.findall(r"^#define (EVC_\w+) (.+)", header.read_text(), flags=re.MULTILINE):
        yield f"{name}: macro" if name == "EVC_VERSION" else f"{name}: macro {value}"


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    path = Path(sys.argv[1])
    print(*sorted([*flags(path), *(line for each in declarations(path) for line in promises(each))]), sep="\n")
