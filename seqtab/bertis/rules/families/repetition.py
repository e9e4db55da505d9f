"""Rules for sequences that repeat themselves: periods, recurring passages and reflections."""

from collections import Counter
from collections.abc import Iterator

from seqtab.bertis.rules.proposal import Proposal, Subquestion, Support, information_bits

_REACH = 40  # the most terms of context on each side


def repetitions(question: Subquestion, keep: int, reflect: bool = False) -> Iterator[Proposal]:
    """Propose what fills the gap where its context occurs again, or with `reflect`, backwards."""
    known = question.left + question.right
    if len(set(known)) == len(known):
        return
    gap, width = len(question.left), question.width
    terms: list[int | None] = [*question.left, *[None] * width, *question.right]
    # The Nones around the text end every match.
    text = [None, *(terms[::-1] if reflect else terms), None]
    before, after = question.left[: -_REACH - 1 : -1], question.right[:_REACH]
    matches = []  # (terms that agree, minus the distance, those on the left, the gap's content)
    for start in range(1, len(text) - width):
        left = right = 0
        for term in before:
            if text[start - 1 - left] != term:
                break
            left += 1
        for term in after:
            if text[start + width + right] != term:
                break
            right += 1
        if (left or right) and None not in (content := tuple(text[start : start + width])):
            source = len(terms) - width - (start - 1) if reflect else start - 1
            matches.append((left + right, -abs(source - gap), left, content))
    if not matches:
        return
    matches.sort(key=lambda match: match[:2], reverse=True)
    votes = Counter(match[3] for match in matches if 2 * match[0] >= matches[0][0])
    seen = set()
    for total, nearness, left, content in matches:
        if content in seen or content not in votes:
            continue
        seen.add(content)
        value = question.restore([term for term in content if term is not None])
        if value is not None:
            distance = -nearness
            shifted = zip(terms, terms[distance:], strict=False)
            pairs = [(a, b) for a, b in shifted if None not in (a, b)]
            agree = sum(a == b for a, b in pairs)
            periodic = not reflect and agree >= max(distance, 3, len(pairs) - 2)
            support = Support(
                confirmed=agree if periodic else total,
                misses=0 if reflect else len(pairs) - agree,
                order=distance,
                left=left,
                right=total - left,
                votes=votes[content],
                against=votes.total() - votes[content],
                bits=information_bits(question.left[gap - left :] + after[: total - left]),
            )
            rule = "reflection" if reflect else "period" if periodic else "repetition"
            yield Proposal(value, rule, support, question.name)
        if len(seen) == keep:
            return
