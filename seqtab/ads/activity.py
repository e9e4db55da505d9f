"""How much history users have: what shows that new files cover another period."""

import numpy as np

from seqtab.ads.histories import DAY
from seqtab.data.arrays import Arrays

IDLE = "share of users without events"


def activity_of(arrays: Arrays) -> dict[str, float]:
    """Means over the users who have events; that of their events is geometric."""
    some = arrays.lengths > 0
    firsts, lasts = (
        arrays.times[arrays.offsets[:-1][some]],
        arrays.times[arrays.offsets[1:][some] - 1],
    )
    figures = {
        IDLE: 1 - some.mean(),
        "events of a user": np.exp(np.log(arrays.lengths[some]).mean()),
        "days from a user's first event to the last": (lasts - firsts).mean() / DAY,
    }
    if arrays.clock.as_of is not None:
        figures["days since a user's last event"] = (arrays.clock.as_of - lasts).mean() / DAY
    return {name: float(figure) for name, figure in figures.items()}
