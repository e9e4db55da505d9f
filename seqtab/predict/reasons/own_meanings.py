"""Says what the columns of a question's own history are about, as `meanings` does for the rest."""

from collections.abc import Iterable

from seqtab.evaluate.units import duration, exact_duration
from seqtab.predict.features import ALL, OWN
from seqtab.predict.questions.wording import clause_of
from seqtab.predict.reasons import phrases
from seqtab.predict.reasons.meanings import (
    ACTIVITY,
    GAPS,
    RECENCY,
    TENURE,
    Fact,
    Meanings,
    Topic,
    column_topic,
)
from seqtab.schemas.blends import AskedQuestion

# If this share of all events match, a reason about them and one about all events would be the same.
_NEARLY_ALL = 0.8
_NEED_EVENTS = ("recency", "tenure", "mean gap")
# For the features that no sentence states, a word of their name and the fact that stands for them.
_STAND_INS = {
    "recency": "recency",
    "overdue": "recency",
    "amount 0.25": "amount of the last period",
    "amount 1": "amount of the last period",
    "amount": "total amount",
    "events 0.25": "events of the last period",
    "events 1": "events of the last period",
    "rate 0.25": "visits of the last period",
    "rate 1": "visits of the last period",
    "events": "events",
    "gap": "mean gap",
    "irregularity": "mean gap",
    "": "visits",
}


def add_own_meanings(
    meanings: Meanings, asked: AskedQuestion, features: Iterable[tuple[str, str]]
) -> None:
    """Describe a question's features, whose keys are also those of their facts."""
    question = asked.question
    facts = {
        OWN: _facts(asked, OWN, clause_of(question.own), asked.share_of_events >= _NEARLY_ALL),
        ALL: _facts(asked, ALL, "", general=True),
    }
    for own in facts.values():
        meanings.fallbacks |= {own[name].topic: own["events"].topic for name in _NEED_EVENTS}
    for events, name in features:
        if name == "age of the cut-off":  # it is the same for everyone
            meanings.add(Topic(""))
        elif name in facts[events]:
            meanings.state((events, name), facts[events][name])
        else:
            stand_in = next(fact for word, fact in _STAND_INS.items() if word in name)
            meanings.add(facts[events][stand_in].topic, (events, stand_in))


def _facts(asked: AskedQuestion, events: str, where: str, general: bool) -> dict[str, Fact]:
    """Return the facts about some `events`. `general` ones share the topics of all events."""
    recency, activity, tenure, gaps = (
        topic if general else Topic(topic.title + where)
        for topic in (RECENCY, ACTIVITY, TENURE, GAPS)
    )
    period = f" in the last {exact_duration(asked.question.within.total_seconds())}"
    lately, with_event = where + period, f" with an event{where}" if where else ""
    between = phrases.beside_typical(duration, "About ", f" between events{where} on average")
    column = asked.question.summed or ""
    amounts = column_topic(column) if general else Topic(f"{column}{where}")
    return {
        "recency": Fact(recency, phrases.recency(where), (events, "mean gap")),
        "tenure": Fact(tenure, phrases.first_event(where)),
        "mean gap": Fact(gaps, between),
        "events": Fact(activity, phrases.CountPhrase("event", f"{where} so far")),
        "events of the last period": Fact(activity, phrases.CountPhrase("event", lately)),
        "visits": Fact(activity, phrases.CountPhrase("visit", f"{with_event} so far")),
        "visits of the last period": Fact(
            activity, phrases.CountPhrase("visit", with_event + period)
        ),
        "total amount": Fact(amounts, phrases.amount(f"The total {column}{where} is ")),
        "amount of the last period": Fact(
            amounts, phrases.amount(f"The total {column}{lately} is ")
        ),
    }
