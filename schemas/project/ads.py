"""The project file of the ads flow, which embeds the users of an event log."""

from datetime import UTC, datetime, time
from typing import Literal, Self
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import Field, ValidationInfo, field_validator, model_validator

from seqtab.registry import names_of
from seqtab.schemas.base import Schema
from seqtab.schemas.features import MAIN, Features
from seqtab.schemas.project.bertis import BertisProject
from seqtab.schemas.project.bots import Bots
from seqtab.schemas.project.events import ALL, Events, check_table_name, merged_features, section_of
from seqtab.schemas.project.locations import Location
from seqtab.schemas.project.questions import UserQuestion
from seqtab.schemas.project.settings import AdsModels, Scale, Tracking, Train, Version
from seqtab.schemas.project.sources import (
    ByLabel,
    Compare,
    Duration,
    Labels,
    Users,
    Window,
    names_in,
)
from seqtab.schemas.recipes import RecipeSettings


class AdsProject(Schema):
    version: Version = 1
    flow: Literal["ads"] = Field(description="`ads` selects the flow for event logs")
    events: Events = Field(description="The event log, with one row for each event")
    more_events: dict[str, Events] = Field(
        default_factory=dict,
        description="Further event tables, by name, each with the keys of `events`. All merge into "
        "one history for each user. `user`, `time` and `anonymous` default to those of `events`",
    )
    users: Users | None = Field(
        default=None, description="A table of attributes, with one row for each user"
    )
    timezone: str = Field(default="UTC", description="The time zone of times that do not name one")
    as_of: datetime | None = Field(
        default=None,
        description="Only events before this moment are read. It is a date, a time, or `today`, "
        "which means the start of today. Without it, each history ends at its own last event, or "
        "with `questions` or `labels.time` at the end of the log",
    )
    lookback: Duration | None = Field(
        default=None,
        description="How far back from the end of a history to read, as a whole number of `s`, "
        "`m`, `h`, `d` or `w`, such as `90d`. By default the whole history is read",
    )
    text_model: str | None = Field(
        default=None,
        description="The name or absolute path of a sentence-transformers model. Each `text` "
        "feature is then read through that model as well as word by word",
    )
    questions: dict[str, UserQuestion] = Field(
        default_factory=dict,
        description="What to predict about the time after `as_of`, by name. The answers are "
        "learned from the log before it",
    )
    backtests: int = Field(
        default=1,
        ge=0,
        le=24,
        strict=True,
        description="At how many earlier dates to train again, and test the answers to `questions` "
        "on what then happened",
    )
    labels: Labels | None = Field(
        default=None, description="Your own labels to predict. Pretraining never reads them"
    )
    compare: Compare | None = Field(
        default=None,
        description="A table of your own features, with one row for each user. The report compares "
        "the embeddings with it",
    )
    bots: Bots | None = Field(default=None, description="This section turns bot detection on")
    segments: int | None = Field(
        default=None,
        ge=2,
        le=100,
        strict=True,
        description="Into how many segments to group the users by their behaviour",
    )
    models: AdsModels = Field(default=[names_of("ads")[0]], description="The models to train")
    start_from: Location | None = Field(
        default=None, description="A model folder whose pretraining this project continues"
    )
    recipe: RecipeSettings = RecipeSettings()
    train: Train = Train()
    scale: Scale = Scale()
    wandb: Tracking = Tracking()

    @property
    def id_column(self) -> str:
        """The name of the outputs' first column, which holds the user ids."""
        return "+".join(names_in(self.events.user))

    @property
    def event_tables(self) -> dict[str, Events]:
        return {MAIN: self.events, **self.more_events}

    @property
    def event_features(self) -> Features:
        """The features of the log that the event tables and their lookups merge into."""
        return {name: each.kind for name, each in merged_features(self.event_tables).items()}

    @property
    def predicts(self) -> bool:
        return bool(self.questions or self.labels)

    @property
    def window(self) -> Window:
        # Rows at earlier moments only resemble today's if all count their ages from one moment.
        dated = bool(self.questions or (self.labels and self.labels.time))
        return Window(
            as_of=self.as_of,
            lookback=self.lookback,
            timezone=self.timezone,
            ends_with_log=dated and self.as_of is None,
        )

    @field_validator("more_events", mode="before")
    @classmethod
    def _like_events(cls, tables: object, info: ValidationInfo) -> object:
        if not (isinstance(tables, dict) and "events" in info.data):
            return tables
        usual = info.data["events"].model_dump(include={"user", "time", "anonymous"})
        return {name: usual | t if isinstance(t, dict) else t for name, t in tables.items()}

    @field_validator("questions")
    @classmethod
    def _about_a_table(
        cls, questions: dict[str, UserQuestion], info: ValidationInfo
    ) -> dict[str, UserQuestion]:
        """Where there are several tables, a question that names none is about the first."""
        if not info.data.get("more_events"):
            return questions
        return {n: q.model_copy(update={"table": q.table or MAIN}) for n, q in questions.items()}

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, name: str) -> str:
        try:
            ZoneInfo(name)
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise ValueError("expected a zone such as UTC or Europe/Berlin") from None
        return name

    @field_validator("as_of", mode="before")
    @classmethod
    def _moment(cls, value: object, info: ValidationInfo) -> datetime | None:
        if value is None:
            return None
        zone = ZoneInfo(info.data.get("timezone", "UTC"))
        try:
            if value == "today":
                moment = datetime.combine(datetime.now(zone).date(), time())
            else:
                moment = datetime.fromisoformat(str(value))
            return moment.replace(tzinfo=moment.tzinfo or zone).astimezone(UTC)
        except (ValueError, OverflowError):
            raise ValueError("expected 2024-03-01, 2024-03-01T12:00+02:00 or `today`") from None

    @model_validator(mode="after")
    def _tables_agree(self) -> Self:
        ids = names_in(self.events.user)
        if self.users and self.users.features.keys() & names_in(self.users.user or ids):
            raise ValueError("the user id column cannot be one of `users.features`")
        outputs = ["embedding", "cluster", "score", "flagged", *["reasons"] * bool(self.bots)]
        outputs += ["segment", "segment_name", "name"] * bool(self.segments)
        if taken := [name for name in ids if name in outputs]:
            raise ValueError(f"the outputs have a column {taken[0]!r}: rename the id column")
        for name, table in self.more_events.items():
            check_table_name(name)
            if len(names_in(table.user)) != len(ids):
                raise ValueError(f"give `more_events.{name}.user` as many columns as `events.user`")
        merged_features(self.event_tables)
        sets = (self.bots.humans, self.bots.known_bots) if self.bots else ()
        if self.labels and self.labels.derived and self.as_of is None:
            raise ValueError("`labels.derived` looks at events after `as_of`: add `as_of`")
        if self.start_from and (self.train.size or self.recipe != RecipeSettings()):
            raise ValueError("`start_from` fixes the network: remove `train.size` and `recipe`")
        if self.compare and self.labels is None:
            raise ValueError("`compare` needs `labels`")
        if self.compare and self.labels and self.labels.time:
            raise ValueError("`compare` has one row for each user: remove it, or `labels.time`")
        if not (self.labels and self.labels.path) and any(
            isinstance(members, ByLabel) for members in sets
        ):
            raise ValueError("`bots` picks users by a label: add `labels: {path: ...}`")
        return self

    @model_validator(mode="after")
    def _questions_fit(self) -> Self:
        labels = [*self.labels.derived] if self.labels else []
        labels += self.labels.columns if self.labels and self.labels.path else []
        for name, question in self.questions.items():
            key, recent = f"questions.{name}", question.among.within
            if name in labels:
                raise ValueError(f"rename `{key}`, because a label has the same name")
            tables = self.event_tables
            for part, table in (("table", question.table), ("among.table", question.among.table)):
                if table not in (None, ALL, *tables):
                    raise ValueError(
                        f"`{key}.{part}` is {table!r}: name one of {', '.join([*tables, ALL])}"
                    )
            own = tables.get(question.table or ALL)
            features = own.all_features if own else self.event_features
            numeric = [name for name, kind in features.items() if kind == "numeric"]
            if question.of is not None and question.of not in numeric:
                section = section_of(question.table if own and question.table else MAIN)
                raise ValueError(
                    f"`{key}.of` is {question.of!r}: list it in `{section}.features` as numeric, "
                    f"or name a numeric feature ({', '.join(numeric) or 'there is none'})"
                )
            if recent and self.lookback and recent > self.lookback:
                raise ValueError(f"make `lookback` at least as long as `{key}.among.within`")
        for name in (*self.questions, *labels):
            for taken in {f"predicted_{name}", f"reasons_{name}"} & {*names_in(self.events.user)}:
                raise ValueError(f"the outputs have a column {taken!r}: rename it")
        return self


Project = AdsProject | BertisProject
