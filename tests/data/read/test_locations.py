"""URLs as people type them: each means what it says, and no message shows its password."""

import re
from pathlib import Path

import pytest

from seqtab.cli import main
from seqtab.passwords import MASK, password_for, set_aside
from seqtab.schemas.project.locations import location_of, url_of


@pytest.mark.parametrize(
    ("given", "url", "password"),
    [
        ("postgres://me:a%40b@db:5432/shop", "postgresql://me@db:5432/shop", "a%40b"),
        ("postgresql+psycopg2://me:p@s/s?#:@db/shop", "postgresql://me@db/shop", "p@s/s?#:"),
        ("PostgreSQL://me@org:two words@db", "postgresql://me@org@db", "two words"),
        ("postgresql://me:12/ab@[::1]/shop?table=a", "postgresql://me@[::1]/shop?table=a", "12/ab"),
        ("jdbc:postgresql://db/shop?password=x&user=me", "postgresql://db/shop?user=me", "x"),
        ("postgresql://db:5432/shop?user=me@org", "postgresql://db:5432/shop?user=me@org", None),
        ("postgresql:///shop?host=/run/./pg", "postgresql:///shop?host=/run/./pg", None),
        ("postgresql://", "postgresql://", None),
        ("s3a://logs/10:30@home/*.csv", "s3://logs/10:30@home/*.csv", None),
        ("logs/10:30@home.csv", None, None),
    ],
)
def test_a_location_keeps_all_of_a_url_but_its_password(given, url, password):
    location = location_of(given)
    assert url_of(location) == url and location_of(location) == location
    stand_ins = re.findall(rf"{re.escape(MASK)}\w+", str(location))
    assert list(map(password_for, stand_ins)) == ([password] if password else [])


@pytest.mark.parametrize(
    "setting",
    [
        """events={path: "postgresql://me:PASS@db/shop", query: "SELECT 'a@b'"}""",
        """events={"path":"postgresql://db:5432/shop?password=PASS","table":"a@b"}""",
        "events={path: postgresql://db/shop?password=PASS, table: a}",
        "events.path=[postgresql://me:PASS@one/shop,postgresql://me:PASS@two/shop]",
    ],
)
def test_only_the_password_of_a_setting_is_set_aside(setting):
    changed = set_aside(setting)
    assert "PASS" not in changed
    assert re.sub(rf"{re.escape(MASK)}\w+", lambda m: password_for(m[0]), changed) == setting


@pytest.mark.parametrize(
    ("events", "words"),
    [
        (
            "{path: 'mysql://me:hunter2@127.0.0.1/shop'}",
            "mysql://me@127.0.0.1/shop: seqtab does not",
        ),
        ("{path: 'host=127.0.0.1 password=hunter2 dbname=shop'}", "For Postgres, write a URL"),
        (f"postgresql://{'a' * 38}:hunter2-and-more@127.0.0.1/shop", "Give it keys and values"),
        ("{path: e.csv, password: hunter2}", "unknown key `events.password`"),
    ],
)
def test_a_mistake_does_not_show_the_password(events, words, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("p.yaml").write_text(f"flow: ads\nevents: {events}")
    assert main(["check", "p.yaml"]) == 2
    message = capsys.readouterr().err
    assert words in message and "hunt" not in message
