"""Installs the last commit outside the checkout, from a wheel and from a git URL, and uses it.

Each new environment gets links to the installed copies of the declared dependencies and to nothing
else, so they are not downloaded again, and an undeclared import fails. There it runs the example
notebook's code, the command on the same data in a file and with an empty cache, `review` and `api`.
"""

import argparse
import ast
import json
import os
import subprocess
import sys
import sysconfig
import tempfile
import time
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import metadata
from pathlib import Path

import httpx
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from seqtab.tasks.launch.processes import child_process
from seqtab.tasks.launch.server import free_port

ROOT = Path(__file__).parents[1]
# This follows the notebook's cells. JSON is YAML too.
AS_FILES = """
import json, pathlib, sys
assert pathlib.Path(seqtab.__file__).is_relative_to(sys.prefix), seqtab.__file__
pathlib.Path("files").mkdir()
orders.write_parquet("files/orders.parquet")
project["events"]["path"] = "orders.parquet"
project["bots"] = {"verdicts": "verdicts.csv"}
pathlib.Path("files/shop.yaml").write_text(json.dumps(project))
"""


def needed_by(requirements: list[str]) -> set[str]:
    """Return the names of all distributions that these requirements bring in."""
    seen, waiting = set(), [(Requirement(text), "") for text in requirements]
    while waiting:
        wanted, asked_by = waiting.pop()
        if wanted.marker and not wanted.marker.evaluate({"extra": asked_by}):
            continue
        for extra in ("", *wanted.extras):
            if (key := (canonicalize_name(wanted.name), extra)) not in seen:
                seen.add(key)
                waiting += [(Requirement(r), extra) for r in metadata.requires(wanted.name) or ()]
    return {name for name, _ in seen}


def undeclared_imports(package: Path, declared: list[str]) -> set[str]:
    """Return the imports that no declared dependency provides, other than those of the extras."""
    names = {canonicalize_name(Requirement(text).name) for text in declared}
    names |= {"botocore", "pydantic-core", "ray"}  # parts of boto3, pydantic and prefect-ray
    imported = set()
    for file in package.rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                modules = [node.module] if hasattr(node, "module") else [n.name for n in node.names]
                imported |= {module.partition(".")[0] for module in modules}
    owners = metadata.packages_distributions()
    return {
        module
        for module in imported - sys.stdlib_module_names - {"seqtab"}
        if names.isdisjoint(map(canonicalize_name, owners.get(module, [module])))
    }


def wheel_of(source: Path) -> str:
    subprocess.run([sys.executable, "-m", "build", "-qq", source], check=True)
    return str(next(source.glob("dist/*.whl")))


def install(target: str, environment: Path, project: dict) -> None:
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", environment], check=True)
    packages = Path(sysconfig.get_path("purelib", vars={"base": str(environment)}))
    for distribution in map(metadata.distribution, needed_by(project["dependencies"])):
        for name in {file.parts[0] for file in distribution.files} - {"..", "__pycache__"}:
            if not (packages / name).is_symlink():
                (packages / name).symlink_to(distribution.locate_file(name))
    pip = [sys.executable, "-m", "pip", "--python", environment / "bin/python"]
    subprocess.run([*pip, "install", "--quiet", "--no-deps", target], check=True)
    subprocess.run([*pip, "check"], check=True)
    extras = project["optional-dependencies"]
    declared = [*project["dependencies"], *extras["text"], *extras["ray"]]
    assert not (found := undeclared_imports(packages / "seqtab", declared)), found


@contextmanager
def served(programs: Path, *arguments: str) -> Iterator[httpx.Client]:
    port, log = free_port(), Path("server.log")
    command = [str(programs / "seqtab"), *arguments, f"--port={port}"]
    with child_process(command, os.environ, log) as process:
        while "Ctrl-C" not in log.read_text():
            assert process.poll() is None, log.read_text()
            time.sleep(0.2)
        url = f"http://127.0.0.1:{port}"
        with httpx.Client(base_url=url, trust_env=False, timeout=120) as client:
            yield client


def use(programs: Path, notebook: Path) -> None:
    """Do the whole job in the current folder."""
    cells = json.loads(notebook.read_bytes())["cells"]
    code = ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]
    subprocess.run([programs / "python", "-c", "\n".join([*code, AS_FILES])], check=True)
    subprocess.run([programs / "seqtab", "run", "files/shop.yaml"], check=True)
    for table in ("embeddings", "predictions", "segments"):
        ours, theirs = (
            Path(o, f"seqtab/{table}.parquet") for o in ("runs/notebook", "files/runs/shop")
        )
        assert ours.read_bytes() == theirs.read_bytes(), f"The {table} of frames and files differ."

    with served(programs, "review", "files/shop.yaml") as client:
        for route in ("/", "/page.js", "/page.css", "/state"):
            client.get(route).raise_for_status()
    with served(programs, "api", "runs/notebook/seqtab/model") as client:
        for route in ("/health", "/docs", "/openapi.json"):
            client.get(route).raise_for_status()
        order = {"customer": 1, "time": "2024-08-20T10:00:00Z", "aisle": "toys", "amount": 30.5}
        answer = client.post("/score", json={"events": [order], "as_of": "2024-08-28"})
        assert 0 < answer.raise_for_status().json()["rows"][0]["predicted_lapses"] < 1


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kinds", nargs="+", choices=["wheel", "git"], default=["wheel", "git"])
    kinds = parser.parse_args().kinds
    for name in ("PYTHONPATH", "SEQTAB_STORE"):
        os.environ.pop(name, None)
    with tempfile.TemporaryDirectory() as name:
        folder, source = Path(name), Path(name, "source")
        subprocess.run(["git", "clone", "--quiet", ROOT, source], check=True)
        project = tomllib.loads((source / "pyproject.toml").read_text())["project"]
        for kind in kinds:
            target = wheel_of(source) if kind == "wheel" else f"git+{source.as_uri()}"
            install(target, folder / kind, project)
            (work := folder / f"{kind}-work").mkdir()
            os.chdir(work)
            use(folder / kind / "bin", source / "examples/shop.ipynb")
            print(f"Installed from {kind}: the notebook's job, `run`, `review` and `api` all work.")


if __name__ == "__main__":
    main()
