"""The code that a stage depends on, found by reading imports rather than running them."""

import ast
import hashlib
import inspect
import os
import sys
import textwrap
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import seqtab

_ROOT = Path(seqtab.__file__).parent
_DISTRIBUTIONS = {"sklearn": "scikit-learn", "yaml": "PyYAML", "pydantic_core": "pydantic-core"}
_OPTIONAL = ("sentence_transformers",)


def dependencies(
    build: Callable[..., Any], extra: Iterable[str] = ()
) -> tuple[dict[str, str], dict[str, str]]:
    """The digest of `build` and of each module it reaches, and the versions of their libraries.

    `extra` names modules that it runs without importing. Modules in `seqtab.tasks` only start and
    watch the work, so they do not count.
    """
    source = textwrap.dedent(inspect.getsource(build))
    tree = ast.parse(source)
    used = (build.__globals__.get(node.id) for node in ast.walk(tree) if isinstance(node, ast.Name))
    homes = (str(getattr(value, "__module__", "")) for value in used)
    waiting = [*extra, *_imports(tree), *(home for home in homes if home.startswith("seqtab."))]
    code, libraries = {"<stage>": hashlib.sha256(source.encode()).hexdigest()}, {}
    while waiting:
        name = waiting.pop()
        package = name.partition(".")[0]
        if package == "seqtab":
            if name not in code and not name.startswith("seqtab.tasks") and (found := _read(name)):
                code[name] = found[0]
                waiting += found[1]
        elif package not in sys.stdlib_module_names:
            libraries[package] = _version(package)
    return dict(sorted(code.items())), dict(sorted(libraries.items()))


@cache
def source_digest() -> str:
    """Of all of seqtab's code."""
    walk = os.walk(_ROOT, followlinks=True)
    files = sorted(
        Path(at, n) for at, _, names in walk for n in names if n.endswith((".py", ".html"))
    )
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


@cache  # a process keeps running the code that it has imported
def _read(module: str) -> tuple[str, list[str]] | None:
    """A module's digest, which covers files of the same stem such as its template, and imports."""
    file = _ROOT.joinpath(*module.split(".")[1:]).with_suffix(".py")
    if module == "seqtab" or not file.is_file():
        return None  # a package, or a name inside a module
    content = b"".join(path.read_bytes() for path in sorted(file.parent.glob(f"{file.stem}.*")))
    return hashlib.sha256(content).hexdigest(), list(_imports(ast.parse(file.read_bytes())))


def _imports(tree: ast.AST) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module:
            yield node.module
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@cache
def _version(package: str) -> str:
    try:
        return metadata.version(_DISTRIBUTIONS.get(package, package))
    except metadata.PackageNotFoundError:
        if package not in _OPTIONAL:
            raise
        return "not installed"
