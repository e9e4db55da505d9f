"""Print docs/keys.md, the reference of every key, from the schemas of the project file."""

import json
import sys
from collections.abc import Iterator
from typing import Any

from seqtab.schemas.project.ads import AdsProject
from seqtab.schemas.project.bertis import BertisProject
from seqtab.schemas.project.reading import Container, Reading

HEAD = "| Key | Default | Meaning |\n|---|---|---|"


def parts_of(field: dict[str, Any], known: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Every form that a value may take, with what its keys are written after."""
    field = known[field["$ref"].rpartition("/")[2]] if "$ref" in field else field
    yield ".", field
    for form in (*field.get("anyOf", ()), *field.get("oneOf", ())):
        yield from parts_of(form, known)
    for inner, joint in (("items", "."), ("additionalProperties", ".NAME.")):
        if isinstance(field.get(inner), dict):
            yield from ((joint, part) for _, part in parts_of(field[inner], known))


def rows_of(schema: dict[str, Any], known: dict[str, Any], prefix: str = "") -> Iterator[str]:
    fields = schema["properties"]
    shared = Reading.model_fields if prefix and "encoding" in fields else ()
    for name, field in fields.items():
        if name in shared:
            continue
        parts = list(parts_of(field, known))
        choices = [choice for _, part in parts for choice in part.get("enum", ())]
        if "description" in field:
            default = field.get("default")
            shown = default if isinstance(default, str) else json.dumps(default)
            listed = ", ".join(f"`{choice}`" for choice in choices)
            meaning = ". ".join(filter(None, [field["description"], listed and f"One of {listed}"]))
            required = "required" if name in schema.get("required", ()) else ""
            cell = required if default is None else f"`{shown}`"
            yield f"| `{prefix}{name}` | {cell} | {meaning} |"
        elif not any("properties" in part for _, part in parts):
            raise ValueError(f"{prefix}{name} has no description")
        for joint, part in parts:
            if "properties" in part:
                yield from rows_of(part, known, prefix + name + joint)


def main() -> None:
    sys.stdout.reconfigure(encoding="utf-8")
    print("# Every key\n\n<!-- Written by `make docs`, from the schemas. -->\n")
    print("[The project file](project-file.md) shows them in use.")
    plain = ", ".join(f"`{name}`" for name in Container.model_fields)
    sections = {
        "Event logs: `flow: ads`": AdsProject,
        "Integer sequences: `flow: bertis`": BertisProject,
        f"Any table\n\nBeside a `path`. Tables of sequences take only {plain}.": Reading,
    }
    for title, model in sections.items():
        schema = model.model_json_schema()
        print(f"\n## {title}\n", HEAD, *rows_of(schema, schema.get("$defs", {})), sep="\n")


if __name__ == "__main__":
    main()
