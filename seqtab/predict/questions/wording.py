"""Puts a question into words."""

from seqtab.evaluate.units import exact_duration
from seqtab.schemas.project.questions import EVERY_EVENT, UserQuestion


def sentence_of(question: UserQuestion) -> str:
    """Return a sentence such as "Who will have no event in the next 60 days?"."""
    where, among = clause_of(question.where), question.among
    asked = {
        "any": f"who will have an event{where}",
        "none": f"who will have no event{where}",
        "count": f"how many events{where} will each user have",
        "sum": f"what will each user's total {question.of} be, over events{where},"
        if where
        else f"what will each user's total {question.of} be",
    }[question.ask]
    text = f"{asked} in the next {exact_duration(question.within.total_seconds())}?"
    if among.within:
        period = exact_duration(among.within.total_seconds())
        return f"Among users with an event{clause_of(among.where)} in the last {period}, {text}"
    if among.where != EVERY_EVENT:
        return f"Among users who have had an event{clause_of(among.where)}, {text}"
    return text[0].upper() + text[1:]


def clause_of(condition: str) -> str:
    """Return the words that follow "event" to say which events are meant."""
    return "" if condition == EVERY_EVENT else f" where {' '.join(condition.split())}"
