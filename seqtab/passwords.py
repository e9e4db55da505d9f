"""Keeps the passwords in URLs out of everything that is shown, logged or stored.

A password is swapped for a stand-in as soon as it is seen. Only this process can swap it back.
"""

import re
import secrets

MASK = "***"  # every stand-in starts with it
_STAND_IN = re.compile(rf"{re.escape(MASK)}[0-9a-f]{{12}}")
# People do not escape the @, / or ? in a password, so it runs to the last @ of its URL.
_NOT_PAST = r"""(?!://|["'],|[?&](?:user|password|passfile|table|options|application_name)=)"""
_BEFORE_HOST = re.compile(
    rf"(?<=\w\w:/)(/?[^:/?\s]*:)((?:{_NOT_PAST}\S)+(?=@)|(?!\d+[/?,])(?:{_NOT_PAST}.)+?(?=@))"
)
# In a setting such as `{path: "...?password=x"}`, the YAML around the URL is no part of it.
_VALUE = r"""((?:(?!["']?(?:,\s|[}\]]*$))[^&\s])+)"""
_PARAMETER = re.compile(rf"(?i)([?&](?:ssl)?password=){_VALUE}")
_KEYWORD = re.compile(rf"(?i)(\b(?:ssl)?password=){_VALUE}")  # also as in `host=db password=x`
_stand_ins: dict[str, str] = {}  # by password


def masked(text: str) -> str:
    """Return the text with *** for the password of each URL in it."""
    return _KEYWORD.sub(rf"\1{MASK}", _BEFORE_HOST.sub(rf"\1{MASK}", text))


def set_aside(text: str) -> str:
    """Return the text with a stand-in for the password of each URL in it."""

    def swap(found: re.Match[str]) -> str:
        start, password = found.groups()
        if _STAND_IN.fullmatch(password):
            return found[0]
        return start + _stand_ins.setdefault(password, MASK + secrets.token_hex(6))

    if not re.search(r"(?i)\w\w(?<!http)(?<!https):/", text):  # a web address is data
        return text
    return _PARAMETER.sub(swap, _BEFORE_HOST.sub(swap, text))


def password_for(stand_in: str) -> str | None:
    """Return the password as it was typed, or None if another process set it aside."""
    return next((password for password, its in _stand_ins.items() if its == stand_in), None)


def without_stand_ins(url: str) -> str:
    """Return a URL whose password was set aside, as it would be written without one."""
    url = re.sub(rf":{_STAND_IN.pattern}@", "@", url)
    return re.sub(rf"(?<=[?&])\w+={_STAND_IN.pattern}&?", "", url).rstrip("?&")
