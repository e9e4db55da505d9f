"""How much history users have: what shows that new files cover another period."""

import numpy as np

from seqtab.ads.features.histories import DAY
from seqtab.data.encode.arrays import Arrays

IDLE = "share of users without events"


def activity_of(arrays: Arrays) -> dict[str, float]:
    """Means over the users who have events; that of their events is geometric."""
    users = arrays.typical_users
    some = users[arrays.lengths_of(users) > 0]
    ends = arrays.times[[arrays.offsets[some], arrays.offsets[some + 1] - 1]]
    # One stray date would outweigh every user in the means.
    firsts, lasts = ends.clip(arrays.clock.start, arrays.clock.end)
    figures = {
        IDLE: 1 - len(some) / len(users),
        "events of a user": np.exp(np.log(arrays.lengths_of(some)).mean()),
        "days from a user's first event to the last": (lasts - firsts).mean() / DAY,
    }
    if arrays.clock.as_of is not None:
        figures["days since a user's last event"] = (arrays.clock.as_of - lasts).mean() / DAY
    return {name: float(figure) for name, figure in figures.items()}
