"""Print docs/reference/keys.md, the table of every key, from the schemas of the project file."""

import json
import sys
from collections.abc import Iterator
from typing import Any

from seqtab.schemas.project.ads import AdsProject
from seqtab.schemas.project.bertis import BertisProject
from seqtab.schemas.project.reading import Container, Reading

HEAD = "| Key | Default | Meaning |\n|---|---|---|"
INTRODUCTION = """\
# Keys of the project file

<!-- Written by `make docs`, from the schemas. -->

[Describe your data](../guides/describe-your-data.md) shows the keys in use, and
[the glossary](glossary.md) defines their terms. A dot separates a section from a key inside it, so
`events.path` is written `events: {path: ...}`. A key that is marked as required inside a section is
required only if you write that section."""


def parts_of(field: dict[str, Any], known: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield each form that a value may take, and the text that joins its keys to the parent's."""
    field = known[field["$ref"].rpartition("/")[2]] if "$ref" in field else field
    yield ".", field
    for form in (*field.get("anyOf", ()), *field.get("oneOf", ())):
        yield from parts_of(form, known)
    for inner, joint in (("items", "."), ("additionalProperties", ".NAME.")):
        if isinstance(field.get(inner), dict):
            yield from ((joint, part) for _, part in parts_of(field[inner], known))


def rows_of(schema: dict[str, Any], known: dict[str, Any], prefix: str = "") -> Iterator[str]:
    """Yield a table row for each key of a schema, and for the keys of the sections inside it."""
    fields = schema["properties"]
    # The keys of any table are listed once, under their own heading.
    shared = Reading.model_fields if prefix and "encoding" in fields else ()
    for name, field in fields.items():
        if name in shared:
            continue
        parts = list(parts_of(field, known))
        if "description" in field:
            meaning = field["description"] + "."
            if choices := [f"`{choice}`" for _, part in parts for choice in part.get("enum", ())]:
                meaning += f" Choices: {', '.join(choices)}."
            if (default := field.get("default")) is None:
                cell = "required" if name in schema.get("required", ()) else ""
            else:
                cell = f"`{default if isinstance(default, str) else json.dumps(default)}`"
            yield f"| `{prefix}{name}` | {cell} | {meaning} |"
        elif not any("properties" in part for _, part in parts):
            raise ValueError(f"{prefix}{name} has no description")
        for joint, part in parts:
            if "properties" in part and name != "more_events":  # whose keys are those of `events`
                yield from rows_of(part, known, prefix + name + joint)


def main() -> None:
    schemas = (model.model_json_schema() for model in (AdsProject, BertisProject, Reading))
    ads, bertis, reading = (list(rows_of(schema, schema.get("$defs", {}))) for schema in schemas)
    both = [row for row in ads if row in bertis]
    plain = ", ".join(f"`{name}`" for name in Container.model_fields)
    sections = {
        "Event logs: `flow: ads`": [row for row in ads if row not in both],
        "Integer sequences: `flow: bertis`": [row for row in bertis if row not in both],
        "Both flows": both,
        "Any table\n\nThese keys can stand beside any `path`, and say how [the file](files.md) is "
        f"read.\nTables of sequences take only {plain}.": reading,
    }
    sys.stdout.reconfigure(encoding="utf-8")
    print(INTRODUCTION)
    for title, rows in sections.items():
        print(f"\n## {title}\n", HEAD, *rows, sep="\n")


if __name__ == "__main__":
    main()
