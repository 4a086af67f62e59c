#!/usr/bin/env python3
"""list_python.py PACKAGE_FOLDER: prints one line for each thing in the Python package that a program can rely on.

It reads the source, so nothing has to be built; the `wheel` step checks the stub against the native module. Parameters
have no types here, so that one can come to accept more. A function can gain optional parameters.
"""
import ast
import sys
from collections.abc import Iterator
from pathlib import Path


def definitions(body: list[ast.stmt]) -> Iterator[tuple[str, ast.stmt]]:
    for node in body:
        match node:
            case (
                ast.FunctionDef(name=name)
                | ast.ClassDef(name=name)
                | ast.AnnAssign(target=ast.Name(id=name))
                | ast.Assign(targets=[ast.Name(id=name)])
            ):
                yield name, node


def exports(package: Path) -> Iterator[tuple[str, ast.stmt]]:
    """The definitions of the names in `__all__`, and of `__version__`."""
    top = ast.parse((package / "__init__.py").read_text()).body
    known = list(definitions(top))
    for node in top:
        if isinstance(node, ast.ImportFrom) and node.level == 1 and node.module:
            [source] = package.glob(f"{node.module}.py*")
            found = list(definitions(ast.parse(source.read_text()).body))
            known += [(alias.asname or name, each) for alias in node.names for name, each in found if name == alias.name]
    [public] = [ast.literal_eval(node.value) for name, node in known if name == "__all__" and isinstance(node, ast.Assign)]
    return ((name, node) for name, node in known if name in [*public, "__version__"])


def is_public_member(name: str, node: ast.stmt) -> bool:
    # Only the package can call a constructor that takes a native object, or a read of counters.
    if name == "__init__" and isinstance(node, ast.FunctionDef):
        return not any(private in ast.unparse(node.args) for private in ("_native.", "Moment"))
    # How an object is pickled may change.
    if name in ("__reduce__", "__getstate__"):
        return False
    return not name.startswith("_") or name.endswith("_")


def signature(name: str, function: ast.FunctionDef) -> Iterator[str]:
    given = function.args
    positional = [each for each in [*given.posonlyargs, *given.args] if each.arg not in ("self", "cls")]
    defaults = [*[None] * (len(positional) - len(given.defaults)), *given.defaults, *given.kw_defaults]
    required = []
    for position, (parameter, default) in enumerate(zip([*positional, *given.kwonlyargs], defaults)):
        if parameter not in given.posonlyargs:
            yield f"{name}({parameter.arg}): keyword"
        if parameter in positional:
            yield f"{name}({parameter.arg}): position {position}"
        if default is None:
            required.append(parameter.arg)
        else:
            yield f"{name}({parameter.arg}): default {ast.unparse(default)}"
    yield f"{name}: requires ({', '.join(required)})"
    yield f"{name}: returns {ast.unparse(function.returns) if function.returns else 'anything'}"


def as_generator(name: str, context: ast.ClassDef) -> Iterator[str]:
    """A `ContextDecorator` can be used wherever a function under `@contextmanager` can, so it keeps those promises."""
    methods = {method.name: method for method in context.body if isinstance(method, ast.FunctionDef)}
    yield from (fact for fact in signature(name, methods["__init__"]) if not fact.startswith(f"{name}: returns"))
    if (given := methods["__enter__"].returns) and "__exit__" in methods:
        yield from (f"{name}: @contextmanager", f"{name}: returns Iterator[{ast.unparse(given)}]")


def promises(name: str, node: ast.stmt) -> Iterator[str]:
    if isinstance(node, ast.FunctionDef | ast.ClassDef):
        yield from (f"{name}: @{ast.unparse(decorator)}" for decorator in node.decorator_list)
    match node:
        case ast.FunctionDef():
            yield from signature(name, node)
        case ast.ClassDef():
            yield f"{name}: class"
            yield from (f"{name}: subclass of {ast.unparse(base)}" for base in node.bases)
            if "ContextDecorator" in map(ast.unparse, node.bases):
                yield from as_generator(name, node)
            for member_name, member in definitions(node.body):
                if is_public_member(member_name, member):
                    yield from promises(f"{name}.{member_name}", member)
        case ast.AnnAssign():
            yield f"{name}: {ast.unparse(node.annotation)}"
        case ast.Assign():
            yield f"{name}: is {ast.unparse(node.value)}"


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    folder = Path(sys.argv[1])
    print(*sorted({line for name, node in exports(folder) for line in promises(f"{folder.name}.{name}", node)}), sep="\n")
