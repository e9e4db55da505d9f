"""A small log of invented events, which the tests of `seqtab init` lay out in many ways."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl

from seqtab.project.draft import draft

USERS, ROWS = 30, 240
START = datetime(2022, 6, 13)
WHO = np.random.default_rng(0).permutation(np.arange(ROWS) % USERS)
WHEN = sorted(
    START + timedelta(minutes=int(m))
    for m in np.random.default_rng(1).choice(50 * 1440, ROWS, replace=False)
)


def pick(values, seed=0, p=None):
    return np.random.default_rng(10 + seed).choice(values, ROWS, p=p).tolist()


def ids(spelling="u{}", of=WHO):
    return [spelling.format(i) for i in of]


def times(spelling="%Y-%m-%d %H:%M:%S", of=WHEN):
    return [time.strftime(spelling) for time in of]


def unix(per_second=1, of=WHEN):
    return [int((time - datetime(1970, 1, 1)).total_seconds()) * per_second for time in of]


def later(most_hours, seed=0):
    delays = pick(range(120, most_hours * 3600), seed)
    return [time + timedelta(seconds=delay) for time, delay in zip(WHEN, delays, strict=True)]


def only(share, values):
    """Empty the cells of all but a share of the users."""
    return [v if user < share * USERS else None for v, user in zip(values, WHO, strict=True)]


def written(file, columns, **options):
    pl.DataFrame(columns).write_csv(file, datetime_format="%Y-%m-%d %H:%M:%S", **options)
    return str(file)


def guessed(file, columns, **given):
    """Return the section that is drafted for one event table."""
    return draft({"events": {"path": written(file, columns), **given}}).settings["events"]
