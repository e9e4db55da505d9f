"""Parses settings as users write them: in a YAML file, or as `--set key.path=value`."""

import re
from pathlib import Path
from typing import Any

import yaml

from seqtab.data.read.formats.raw import DEEPEST_NESTING
from seqtab.data.read.formats.text import lines_of, survey
from seqtab.errors import bad_input

_MAX_CHARACTERS, _MAX_VALUES = 2**20, 20_000
# The only unquoted values that are not read as text.
_KEPT_TYPES = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|false|True|False|TRUE|FALSE",
    "int": r"0|-?[1-9][0-9]*",
    "float": r"-?([0-9]*\.[0-9]+([eE][-+]?[0-9]+)?|[0-9]+[eE][-+]?[0-9]+)",
    "merge": r"<<",
}


class _StrictLoader(yaml.SafeLoader):
    """A strict YAML loader. Keys, `no` and `007` all stay text, and a repeated key is an error."""

    yaml_implicit_resolvers: dict[Any, Any] = {  # noqa: RUF012
        None: [
            (f"tag:yaml.org,2002:{name}", re.compile(rf"(?:{pattern})\Z"))
            for name, pattern in _KEPT_TYPES.items()
        ]
    }

    def __init__(self, stream: str) -> None:
        super().__init__(stream)
        self.depth, self.nodes = 0, 0
        self.sizes: dict[int, int] = {}  # the number of values below each finished node, by its id

    def compose_node(self, parent: Any, index: Any) -> Any:
        """Limit depth and size. Aliases count in full, or a few lines could expand to millions."""
        mark, before = self.peek_event().start_mark, self.nodes
        aliased = self.check_event(yaml.AliasEvent)
        self.depth += 1
        if self.depth > DEEPEST_NESTING:
            problem = f"values are nested deeper than the limit of {DEEPEST_NESTING}"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=mark)
        node = super().compose_node(parent, index)
        self.depth -= 1
        # An alias of an unfinished node would contain itself.
        self.nodes += self.sizes.get(id(node), _MAX_VALUES) if aliased else 1
        self.sizes.setdefault(id(node), self.nodes - before)
        if self.nodes > _MAX_VALUES:
            problem = f"there are more values than the limit of {_MAX_VALUES:,}"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=mark)
        return node

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value != "<<":
                if key.value in seen:
                    problem = f"the key {key.value!r} comes twice"
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                seen.add(key.value)
                key.tag = "tag:yaml.org,2002:str"
        return super().construct_mapping(node, deep)


def read_yaml(path: Path) -> tuple[Any, yaml.Node | None]:
    """Return a file's values, and its tree of nodes, which holds their line numbers."""
    if not path.is_file():
        raise bad_input(path, "no such file exists", "Give the path of a project file")
    content = ""
    for line in lines_of(path, survey(path, whole=False).encoding):
        content += line
        if len(content) > _MAX_CHARACTERS:
            problem = f"it is longer than the limit of {_MAX_CHARACTERS:,} characters"
            raise bad_input(path, problem, "Give the path of a project file")
    # Text from a web page has no-break spaces, and an editor may indent with tabs. Both become
    # spaces. But if tabs are mixed with spaces their width is unknown, so YAML's error stands.
    content = re.sub(r"(?m)^[ \xa0]+|(?<=:)\xa0|[\t\xa0]+$", lambda m: " " * len(m[0]), content)
    if not re.search(r"(?m)^\t* +[^\s#]", content):
        content = re.sub(r"(?m)^\t+", lambda m: "  " * len(m[0]), content)
    return parse_yaml(content, path), yaml.compose(content, _StrictLoader)


def parse_yaml(content: str, source: Path | str) -> Any:
    try:
        return yaml.load(content, _StrictLoader)
    except yaml.MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}" if error.problem_mark else None
        raise bad_input(source, str(error.problem), "Correct the YAML there", row=line) from None
    except (yaml.YAMLError, ValueError, KeyError, AttributeError) as error:  # as from `!!int x`
        reason = str(error).splitlines()[0][:100]
        raise bad_input(source, f"this is not YAML ({reason})", "Correct it") from None


def is_text(word: str) -> bool:
    """Tell whether a word without quotes is read as text, and not as a number, true or null."""
    return not any(re.fullmatch(pattern, word) for pattern in _KEPT_TYPES.values())


def apply_override(override: str, settings: dict[str, Any]) -> None:
    """Set one `key.path=value` in the nested `settings`. The value is YAML."""
    key, equals, value = override.partition("=")
    source = f"--set {override}"
    if not equals or not key:
        raise bad_input(source, "expected key.path=value", "For example, write --set bots.fpr=0.05")
    # A column's name may have dots, as `device.category` has.
    column = re.fullmatch(
        r"(?!questions\.|labels\.derived\.)(.+?\.(?:features|columns))\.(.+)", key
    )
    *parents, last = [*column[1].split("."), column[2]] if column else key.split(".")
    place: Any = settings
    for parent, child in zip(parents, [*parents[1:], last], strict=False):
        at = int(parent) if isinstance(place, list) else parent
        if isinstance(place, dict) and place.get(at) is None:
            place[at] = {}
        place = place[at]
        if isinstance(place, list) and child not in map(str, range(len(place))):
            cure = f"Its {len(place)} entries are numbered from 0. Or set `{parent}` as a whole"
            raise bad_input(source, f"`{parent}` is a list that has no entry {child!r}", cure)
        if not isinstance(place, dict | list):
            raise bad_input(source, f"`{parent}` has no keys", f"Set `{parent}` as a whole")
    # A lone comma or bar is not valid YAML, but is a usual value of `decimal` or `delimiter`.
    parsed = value if value in (",", "|", "::") else parse_yaml(value, source)
    place[int(last) if isinstance(place, list) else last] = parsed
