"""Long stages say how far they have come."""

import re

from seqtab.evaluate.threads import in_threads
from seqtab.progress import watched_by
from seqtab.tasks.tracking import console


def fit_three():
    with console.ProgressBar("baseline") as bar, watched_by(bar.show):
        assert in_threads(abs, [-1, -2, -3], what="fits for '[/x]'") == [1, 2, 3]


def test_a_log_gets_lines_only_from_a_long_stage(capsys, monkeypatch):
    fit_three()
    assert not capsys.readouterr().out
    monkeypatch.setattr(console, "_LOG_SECONDS", -1)
    fit_three()
    done = re.findall(r"baseline: (\d) of 3 fits", capsys.readouterr().out)
    assert done == ["1", "2", "3"]


def test_a_terminal_gets_a_bar_in_which_a_name_stays_text(capsys, monkeypatch):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")
    fit_three()
    assert "3 of 3 fits for '[/x]'" in capsys.readouterr().out
