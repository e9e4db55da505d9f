"""Measures how much history users have, which shows whether new files cover another period."""

import numpy as np

from seqtab.data.encode.arrays import Arrays
from seqtab.schemas.features import DAY

IDLE = "share of users without events"


def activity_of(arrays: Arrays) -> dict[str, float]:
    """Return means over the users who have events. The mean number of events is geometric."""
    rows = arrays.final_rows(arrays.typical_users)
    starts, ends = arrays.bounds(rows)
    if not (active := starts < ends).any():
        return {IDLE: 1.0}
    starts, ends = starts[active], ends[active]
    # One stray date would outweigh every user in the means.
    firsts, lasts = arrays.times[[starts, ends - 1]].clip(arrays.clock.start, arrays.clock.end)
    figures = {
        IDLE: 1 - len(starts) / len(active),
        "events of a user": np.exp(np.log(ends - starts).mean()),
        "days from a user's first event to the last": (lasts - firsts).mean() / DAY,
    }
    if arrays.clock.as_of is not None:
        figures["days since a user's last event"] = (rows.moments[active] - lasts).mean() / DAY
    return {name: float(figure) for name, figure in figures.items()}
