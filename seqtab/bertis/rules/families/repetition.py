"""Sequences that repeat themselves: periods, recurring passages and reflections."""

from collections import Counter
from collections.abc import Iterator

from seqtab.bertis.rules.proposal import Proposal, Stream, Support, information

_REACH = 40


def repetitions(stream: Stream, keep: int, reflect: bool = False) -> Iterator[Proposal]:
    """What stands in the gap's place where its context occurs again, or occurs backwards."""
    known = stream.left + stream.right
    if len(set(known)) == len(known):
        return
    gap, width = len(stream.left), stream.width
    own: list[int | None] = [*stream.left, *[None] * width, *stream.right]
    # The Nones around the text end every match.
    text = [None, *(own[::-1] if reflect else own), None]
    before, after = stream.left[: -_REACH - 1 : -1], stream.right[:_REACH]
    matches = []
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
            source = len(own) - width - (start - 1) if reflect else start - 1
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
        value = stream.restore([term for term in content if term is not None])
        if value is not None:
            distance = -nearness
            pairs = [
                (a, b) for a, b in zip(own, own[distance:], strict=False) if None not in (a, b)
            ]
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
                bits=information(stream.left[gap - left :] + after[: total - left]),
            )
            rule = "reflection" if reflect else "period" if periodic else "repetition"
            yield Proposal(value, rule, support, stream.name)
        if len(seen) == keep:
            return
