"""Puts a question into words."""

from seqtab.evaluate.units import exact_duration
from seqtab.schemas.project.questions import EVERY_EVENT, Selection, UserQuestion


def sentence_of(question: UserQuestion) -> str:
    """Return a sentence such as "Who will have no event in the next 60 days?"."""
    where, qualifying = clause_of(question.own), clause_of(question.qualifying)
    among = question.among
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
        return f"Among users with an event{qualifying} in the last {period}, {text}"
    if qualifying:
        return f"Among users who have had an event{qualifying}, {text}"
    return text[0].upper() + text[1:]


def clause_of(selection: Selection) -> str:
    """Return the words that follow "event" to say which events are meant."""
    where, _, table = selection
    clause = f" in the table {table}" if table else ""
    return clause if where == EVERY_EVENT else f"{clause} where {' '.join(where.split())}"
