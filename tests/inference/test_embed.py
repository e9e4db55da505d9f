"""New files through a stored model: the command, the Python API and the estimator."""

import csv
import pickle
import shutil
import subprocess
import sys
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from support import STORED

import seqtab
from seqtab.ads.features.activity import IDLE
from seqtab.bertis.synthetic import generate
from seqtab.cli import main
from seqtab.project.loading import load_project

FILES = STORED / "events.csv", STORED / "users.csv"
EVENTS, USERS = (
    pl.read_csv(file, try_parse_dates=True, schema_overrides={"user_id": str}) for file in FILES
)
MODEL = STORED / "seqtab/model"
EXPECTED = pl.read_parquet(STORED / "seqtab/embeddings.parquet")
pytestmark = pytest.mark.filterwarnings("ignore::seqtab.InputWarning")


@pytest.fixture(scope="module")
def model():
    return seqtab.load(MODEL)


def same(found, expected=EXPECTED):
    assert_frame_equal(found, expected, abs_tol=1e-4)


@pytest.mark.parametrize("version", sorted(STORED.parent.glob("format-*")), ids=lambda p: p.name)
def test_what_each_format_version_stored_still_gives_its_results(version):
    assert load_project(version / "ads.yaml").flow == "ads"
    tables = version / "events.csv", version / "users.csv"
    for name in ("seqtab", "sequence-tab-mlm"):
        loaded, flags = seqtab.load(version / name / "model"), version / name / "bots.parquet"
        same(loaded.embed(*tables), pl.read_parquet(version / name / "embeddings.parquet"))
        columns = ["user_id", "cluster", "score"]
        same(loaded.score(*tables)[columns], pl.read_parquet(flags, columns=columns))
    sequences = generate(load_project(version / "bertis.yaml").synthetic)
    loaded = seqtab.load(version / "bertis/model")
    expected = pl.read_parquet(version / "bertis/embeddings.parquet")["embedding"].to_numpy()
    np.testing.assert_allclose(loaded.embed(sequences), expected, atol=1e-4)
    assert loaded.nearest(sequences[0])[0].terms == sequences[0]


def test_format_1_knows_a_decimal_category_with_its_zeros(tmp_path):
    file = shutil.copytree(MODEL, tmp_path / "model") / "vocabularies.json"
    file.write_text(file.read_text().replace('"search"', '"5.00"', 1))
    loaded, texts = seqtab.load(file.parent), EVENTS.with_columns(placement=pl.lit("5.00"))
    decimals = texts.with_columns(pl.col("placement").cast(pl.Decimal(9, 2)))
    same(loaded.embed(decimals, USERS), loaded.embed(texts, USERS))


@pytest.mark.parametrize(
    "stored", sorted(STORED.parent.glob("*/questions")), ids=lambda p: p.parent.name
)
def test_stored_predictions_and_reasons_still_come_out(stored):
    def figures(table):
        # The wording of reasons may change, but not the facts that they state.
        return table.with_columns(
            pl.col("^reasons.*$").list.join(" ").str.extract_all(r"\d[\d.,]*")
        )

    assert load_project(stored.with_suffix(".yaml")).questions
    tables = stored.parent / "events.csv", stored.parent / "users.csv"
    scores = seqtab.load(stored / "model").score(*tables)
    for name in ("predictions", "bots"):
        expected = pl.read_parquet(stored / f"{name}.parquet")
        same(figures(scores[expected.columns]), figures(expected))


@pytest.mark.parametrize(
    "stored", sorted(STORED.parent.glob("*/tables")), ids=lambda p: p.parent.name
)
def test_a_stored_model_of_several_tables_still_gives_its_embeddings_and_segments(stored):
    assert load_project(stored.with_suffix(".yaml")).more_events
    loaded, events = seqtab.load(stored / "model"), stored.parent / "events.csv"
    more = {"again": events}
    same(loaded.embed(events, more=more), pl.read_parquet(stored / "embeddings.parquet"))
    segments = loaded.score(events, more=more).rename({"segment_name": "name"})
    same(segments, pl.read_parquet(stored / "segments.parquet"))


def test_the_command_needs_no_prefect_and_has_nothing_to_warn_of(tmp_path):
    program = (
        "import sys; from seqtab.cli import main;"
        "sys.exit(main(sys.argv[1:]) or 'prefect' in sys.modules or 'wandb' in sys.modules)"
    )
    moved, out = shutil.copytree(MODEL, tmp_path / "m"), tmp_path / "e.parquet"
    arguments = ["embed", moved, FILES[0], "--users", FILES[1], "-o", out]
    done = subprocess.run(
        [sys.executable, "-c", program, *arguments], capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, f"Wrote 120 users to {out}.\n")
    same(pl.read_parquet(out))


def test_the_kind_of_frame_its_order_and_the_other_users_do_not_matter(model):
    shuffled = EVENTS.sample(fraction=1, shuffle=True, seed=0).select(EVENTS.columns[::-1])
    same(model.embed(shuffled.to_pandas(), USERS.to_pandas().set_index("user_id")))
    same(model.embed(shuffled.lazy(), USERS.to_arrow()))
    one = pl.col("user_id") == EXPECTED["user_id"][7]
    same(model.embed(EVENTS.filter(one), USERS.filter(one)), EXPECTED.filter(one))
    with pytest.warns(seqtab.InputWarning, match="none of its users has events"):
        assert len(model.embed(EVENTS.filter(one), USERS.filter(~one))) == 120
    assert model.embed(EVENTS.cast({"user_id": pl.Int32}))["user_id"].dtype == pl.Int32


def test_later_events_need_an_as_of_and_a_datetime_is_an_age_at_it(model):
    week = timedelta(weeks=52)
    later = EVENTS.with_columns(pl.col("time") + week), USERS.with_columns(pl.col("joined") + week)
    with pytest.raises(seqtab.InputError, match=r"^events: 600 events lie .* Give `as_of`"):
        model.embed(*later)
    as_of = load_project(STORED / "ads.yaml").as_of + week
    same(model.embed(*later, as_of=as_of))
    with pytest.raises(AssertionError):
        same(model.embed(later[0], USERS, as_of=as_of))


def test_drift_is_reported_and_all_unseen_values_are_one(model):
    def changed(value):
        return EVENTS.with_columns(placement=pl.lit(value), price=pl.col("price") * 100).drop(
            "query"
        )

    assert model.drift(*FILES)["warning"].is_null().all()
    with pytest.warns(seqtab.InputWarning) as caught:
        vectors = model.embed(changed("new"), USERS)
    absent, unseen, shifted = (str(each.message) for each in caught)
    assert "no column 'query'" in absent and "100% of its values are unseen" in unseen
    assert "'price'" in shifted and "higher" in shifted
    same(model.embed(changed("other"), USERS), vectors)
    assert set(model.drift(EVENTS).filter(table="users")["measure"]) == {"absent"}


def test_a_short_or_stale_log_is_a_warning_and_who_did_nothing_is_no_bot(model):
    def warned(events, **options):
        found = model.drift(events, USERS, **options).drop_nulls("warning")
        return set(found.filter(measure="history")["column"])

    assert "events of a user" in warned(EVENTS.group_by("user_id").tail(2))
    assert warned(EVENTS, as_of="2024-06-01") == {"days since a user's last event"}
    assert IDLE in warned(EVENTS[:50])
    idle = model.score(EVENTS[:50], USERS).join(EVENTS[:50], "user_id", "anti")
    assert len(idle) == 110 and not idle["flagged"].any()


def test_text_stays_text_in_a_csv(tmp_path, capsys):
    ids = dict(zip(EXPECTED["user_id"], ["=1+1", "<script>", "-5", "'x", "@a"], strict=False))
    name, events, out = '=a"; drop table x', tmp_path / "in.csv", tmp_path / "out.csv"
    chosen = EVENTS.filter(pl.col("user_id").is_in(ids)).with_columns(
        pl.col("user_id").replace(ids)
    )
    chosen.rename({"user_id": name}).write_csv(events)
    arguments = [
        MODEL,
        events,
        "-o",
        out,
        "--scores",
        tmp_path / "s.csv",
        f"--set=events.user={name}",
    ]
    assert main(["embed", *map(str, arguments)]) == 0 and "3 ids got" in capsys.readouterr().err
    for file, second in ((out, "embedding_0"), (tmp_path / "s.csv", "probe_subscribed")):
        header, *rows = csv.reader(file.read_text().splitlines())
        assert header[:2] == [f"'{name}", second]
        assert {row[0] for row in rows} == {"'=1+1", "<script>", "-5", "''x", "'@a"}


@pytest.mark.parametrize(
    ("arguments", "part"),
    [
        (["-o", "e.csv"], "would replace an input"),
        (["-o", "out.xlsx"], ".parquet or .csv"),
        (["-o", "out.csv", "--as-of", "soon"], "`as_of`"),
        (["-o", "out.csv", "--set", "train.steps=1"], "the model fixes this"),
        (["-o", "out.csv", "--set", "events.time=when"], "'when'"),
        (["-o", "out.csv", "--users", "e.csv"], "duplicate user"),
    ],
)
def test_a_mistake_leaves_the_output_alone(tmp_path, monkeypatch, capsys, arguments, part):
    monkeypatch.chdir(tmp_path)
    shutil.copy(FILES[0], "e.csv")
    (tmp_path / "out.csv").write_text("earlier")
    assert main(["embed", str(MODEL), "e.csv", *arguments]) == 2 and part in capsys.readouterr().err
    assert (tmp_path / "out.csv").read_text() == "earlier" and len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize("file", sorted(MODEL.iterdir()), ids=lambda file: file.name)
def test_a_damaged_file_of_a_model_is_named(tmp_path, file):
    copy = shutil.copytree(MODEL, tmp_path / "m")
    (copy / file.name).write_bytes(file.read_bytes()[:-9])
    with pytest.raises(seqtab.InputError, match=rf"{file.name}.*damaged"):
        seqtab.load(copy)


def test_similar_users_are_the_nearest_others():
    ids, vectors = EXPECTED["user_id"], EXPECTED["embedding"].to_numpy()
    standard = (vectors - vectors.mean(0)) / vectors.std(0)
    cosines = standard @ standard[3] / np.linalg.norm(standard, axis=1)
    found = seqtab.similar(STORED / "seqtab/embeddings.parquet", [int(ids[3])], k=4)
    assert found["neighbour"].equals(ids[np.argsort(-cosines)[1:5]])
    with pytest.raises(seqtab.InputError, match="'nobody'"):
        seqtab.similar(EXPECTED, "nobody")


def test_the_estimator_in_a_pipeline_keeps_the_order_of_its_rows(tmp_path):
    labels = pl.read_csv(STORED / "labels.csv").sample(fraction=1, shuffle=True, seed=0).to_pandas()
    embedder = seqtab.UserEmbedder(EVENTS.to_pandas(), USERS, size="tiny", steps=4)
    pipeline = clone(make_pipeline(embedder, LogisticRegression()))
    pipeline.set_params(userembedder__width=32).fit(labels[:80], labels["subscribed"][:80])
    chances = pickle.loads(pickle.dumps(pipeline)).predict_proba(labels["user_id"][80:])[:, 1]
    assert roc_auc_score(labels["subscribed"][80:], chances) > 0.7
    assert pipeline[0].get_params()["width"] == len(pipeline[0].get_feature_names_out()) == 32

    pipeline[0].save(tmp_path / "m")
    loaded = seqtab.UserEmbedder(*FILES, model=tmp_path / "m").fit_transform(labels[["user_id"]])
    np.testing.assert_allclose(loaded, pipeline[0].transform(labels), atol=1e-4)


def fitted(events, features, users=None, **settings):
    given = {"path": events, "features": features}
    embedder = seqtab.UserEmbedder(given, users, **{"size": "tiny", "steps": 2} | settings).fit()
    return embedder.model_.embed(events, users and users["path"])["embedding"].to_numpy()


def test_five_users_one_with_half_a_million_events_and_numerics_of_every_sort():
    users = np.repeat(np.arange(5), [500_000, 1, 2, 3, 4])
    events = pl.DataFrame({"user_id": users, "time": 1.7e9 + np.arange(len(users)) / 1000})
    events = events.with_columns(
        constant=1.0, empty=pl.lit(None, pl.Float64), nan=float("nan"), huge=1e300 * (users - 1)
    )
    vectors = fitted(events, dict.fromkeys(events.columns[2:], "numeric"), steps=1)
    assert len(np.unique(vectors, axis=0)) == 5 and np.isfinite(vectors).all()


def test_a_model_remembers_how_its_training_files_spelled_dates():
    def log(*days):
        return pl.DataFrame({"user_id": [1, 2, 3, 4], "time": [*days, *days]})

    embedder = seqtab.UserEmbedder(log("04/13/2024", "04/01/2024"), as_of="2024-06-01", steps=1)
    model = embedder.fit().model_
    same(model.embed(log("04/03/2024", "05/01/2024")), model.embed(log("2024-04-03", "2024-05-01")))


def topics():
    """Each user's topic shows only in the meaning of its events."""
    topic = np.arange(40).repeat(3) % 2
    start = datetime(2024, 1, 1)
    times = [start + timedelta(hours=hour) for hour in range(3)] * 40
    return pl.DataFrame({"user_id": np.arange(40).repeat(3) + 100, "time": times}), topic


def test_a_vector_feature_reaches_the_embedding():
    events, topic = topics()
    photos = np.random.default_rng(0).normal(size=(120, 50)) + topic[:, None]
    vectors = fitted(events.with_columns(photo=photos), {"photo": "vector"})
    scores = LogisticRegression().fit(vectors[:20], topic[:60:3]).decision_function(vectors[20:])
    assert roc_auc_score(topic[60::3], scores) > 0.9


def test_a_sentence_model_reads_words_that_training_never_saw(tmp_path):
    pytest.importorskip("sentence_transformers", reason="needs the extra `text`")
    name = "sentence-transformers/all-MiniLM-L6-v2"
    events, topic = topics()
    words = np.array([["dog", "cat", "horse"], ["pizza", "pasta", "bread"]])
    events = events.with_columns(query=words[topic, np.arange(120) % 3])
    given = {"path": events, "features": {"query": "text"}}
    embedder = seqtab.UserEmbedder(given, text_model=name, size="tiny", steps=2)
    probe = LogisticRegression().fit(embedder.fit_transform(range(100, 140)), topic[::3])
    new = events.with_columns(query=np.array(["puppy", "lasagne"])[topic])
    vectors = embedder.set_params(events=new).transform(range(100, 140))
    assert roc_auc_score(topic[::3], probe.decision_function(vectors)) == 1
