"""What the segments stage finds."""

from pydantic import Field

from seqtab.schemas.base import Schema

ASSIGNMENTS, DESCRIPTIONS = "segments.parquet", "segments.json"


class Segment(Schema):
    """A group of users who behave alike. Its place in a list of segments is its number."""

    name: str
    users: int
    profile: list[str]  # sentences that compare it with the other users
    # The mean of each `predicted_NAME`, by NAME. It is None if no member has that prediction.
    predictions: dict[str, float | None] = Field(default_factory=dict)


class Segmentation(Schema):
    segments: list[Segment]
    warnings: list[str]
