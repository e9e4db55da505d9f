"""The answers to questions: what they may read, how good they are, and their reasons."""

from datetime import datetime, timedelta
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from safetensors.torch import load_file, save_file
from sklearn.metrics import roc_auc_score
from support import pipeline_of

import seqtab
from seqtab.demo import write_shop_project
from seqtab.predict.questions.fit import fit_questions

AS_OF = datetime(2024, 7, 19)
QUICK = "train.steps=2", "train.batch=16", f"as_of={AS_OF:%F}"
ONE = "questions={lapses: {ask: none, where: NOT is_refund, within: 28d}}"
NOISE = "colour|weight|region|height|is_refund ="
pytestmark = pytest.mark.filterwarnings("ignore::seqtab.InputWarning")


def predictions_of(pipeline):
    return pl.read_parquet(pipeline.predict("seqtab").folder / "predictions.parquet")


def model_of(pipeline):
    pipeline.add_predictions()
    return seqtab.load(pipeline.bundle("seqtab").folder / "model")


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    project = write_shop_project(folder := tmp_path_factory.mktemp("shop"), users=600)
    pipeline = pipeline_of(project, *QUICK)
    events, users = (pl.read_parquet(folder / f"{name}.parquet") for name in ("events", "users"))
    table = predictions_of(pipeline)
    return SimpleNamespace(pipeline=pipeline, events=events, users=users, table=table)


def test_predictions_rank_what_then_happened_and_add_up_to_it(shop):
    later = shop.events.filter(pl.col("time").is_between(AS_OF, AS_OF + timedelta(28)))
    truth = later.group_by("user_id").agg(pl.sum("amount"), stays=(~pl.col("is_refund")).any())
    table = shop.table.join(truth, "user_id", "left").fill_null(0).fill_null(False)
    asked = table.filter(pl.col("reasons_lapses").is_not_null())
    assert roc_auc_score(~asked["stays"], asked["predicted_lapses"]) > 0.85
    assert asked["predicted_lapses"].mean() == pytest.approx(1 - asked["stays"].mean(), abs=0.05)
    assert table.select(pl.corr("amount", "predicted_spend", method="spearman")).item() > 0.7
    assert table["predicted_spend"].mean() == pytest.approx(table["amount"].mean(), rel=0.15)
    assert table["predicted_spend"].min() >= 0


def test_only_those_among_the_asked_get_a_prediction_and_one_to_three_reasons(shop):
    recent = shop.events.filter(pl.col("time").is_between(AS_OF - timedelta(45), AS_OF, "left"))
    asked = shop.table.drop_nulls("predicted_lapses")
    assert set(asked["user_id"]) == set(recent["user_id"]) != set(shop.table["user_id"])
    # Whether a third topic is trusted here depends on the processor's rounding.
    assert {1, 2} <= set(asked["reasons_lapses"].list.len()) <= {1, 2, 3}
    assert shop.table["reasons_lapses"].count() == len(asked)


def test_the_planted_cause_is_the_first_reason_and_noise_is_none(shop):
    complaints = shop.events.filter(pl.col("time") < AS_OF, kind="complaint")
    affected = shop.table.drop_nulls("reasons_lapses").join(complaints, "user_id", "semi")
    assert len(affected) > 50
    assert affected["reasons_lapses"].list.first().str.contains("'complaint'").mean() > 0.8
    for name in ("lapses", "spend"):
        assert shop.table[f"reasons_{name}"].list.join("|").str.contains(NOISE).mean() < 0.02


def test_the_numbers_in_reasons_are_those_of_the_log(shop):
    past = shop.events.filter(pl.col("time") < AS_OF)
    truth = past.group_by("user_id").agg(
        events=pl.len(),
        total=pl.sum("amount"),
        lately=(pl.col("time") >= AS_OF - timedelta(28)).sum(),
        silence=(AS_OF - pl.max("time")).dt.total_days(fractional=True),
    )
    reasons = shop.table.select("user_id", text=pl.concat_list("^reasons_.*$")).explode("text")
    patterns = {
        "events": r"^\d+ of (\d+) events",
        "total": r"^The total amount is ([\d,.]+)",
        "lately": r"^(\d+) events? in the last 28 days",
        "silence": r"^No event for ([\d.]+) days",
    }
    for name, pattern in patterns.items():
        stated = pl.col("text").str.extract(pattern).str.replace_all(",", "").cast(float)
        found = reasons.join(truth, "user_id").select(name, stated=stated).drop_nulls()
        assert len(found), name
        np.testing.assert_allclose(found["stated"], found[name], rtol=0.05)


def test_a_model_gives_one_user_what_the_run_gave(shop):
    model = model_of(shop.pipeline)
    for user in shop.table.drop_nulls("predicted_lapses")["user_id"][:3]:
        events = shop.events.filter(pl.col("time") < AS_OF, user_id=user)
        for flags in (pl.Boolean, pl.String):  # only the second is plain enough to stay in memory
            scores = model.score(events.cast({"is_refund": flags}), shop.users.filter(user_id=user))
            assert_frame_equal(scores, shop.table.filter(user_id=user), rel_tol=1e-4)


def test_scores_at_chosen_rows_are_those_of_each_moment(shop):
    model, moments = model_of(shop.pipeline), [datetime(2024, 8, 1), datetime(2024, 5, 1, 12)]
    at = pl.DataFrame({"user_id": [7, 3, 7, 7], "as_of": [*moments, *moments[::-1]]})
    for call in (model.score, model.embed):
        found = call(shop.events, shop.users, at=at)
        assert found.select("user_id", pl.col("as_of").dt.replace_time_zone(None)).equals(at)
        each = {moment: call(shop.events, shop.users, as_of=moment) for moment in moments}
        expected = pl.concat(each[moment].filter(user_id=user) for user, moment in at.rows())
        assert_frame_equal(found.drop("as_of"), expected, rel_tol=1e-4, abs_tol=1e-5)


def test_no_blend_reads_what_the_encoder_has_learned_about_the_future(shop, tmp_path):
    folders = [each.folder for each in (shop.pipeline.encode(), shop.pipeline.pretrain("seqtab"))]
    (tmp_path / "recipe.json").write_bytes((folders[1] / "recipe.json").read_bytes())
    weights = load_file(folders[1] / "weights.safetensors")
    spoiled = {n: w if n.startswith("summary.") else w * np.nan for n, w in weights.items()}
    save_file(spoiled, tmp_path / "weights.safetensors")
    fit_questions(folders[0], tmp_path, shop.pipeline.questions().folder, tmp_path)
    original = shop.pipeline._blend_questions().folder
    for name in ("blends.json", "blends.safetensors"):
        assert (tmp_path / name).read_bytes() == (original / name).read_bytes()


def changed_from(events, moment):
    """Remove half of the events from `moment` on, change the others, and add some just then."""
    earlier, later = (events.filter((pl.col("time") >= moment) == late) for late in (False, True))
    later = later.sample(fraction=0.5, seed=0).with_columns(
        amount=-pl.col("amount") * 1000, kind=pl.lit("complaint"), colour=pl.lit("new")
    )
    added = later.head(50).with_columns(user_id=pl.col("user_id") + 70, time=moment)
    return pl.concat([added, later, earlier])


def test_nothing_from_as_of_on_changes_a_prediction_or_a_back_test(tmp_path):
    def run(change):
        project = write_shop_project(tmp_path / change.__name__, users=120)
        file = project.parent / "events.parquet"
        change(pl.read_parquet(file)).write_parquet(file)
        return pipeline_of(project, *QUICK, ONE, "lookback=70d")

    def backtest_of(pipeline):
        pipeline._blend_questions()
        return pl.read_parquet(pipeline.backtests().backtest.folder / "backtests.parquet")

    def unchanged(events):
        return events

    def cut(events):
        return events.filter(pl.col("time") < AS_OF)

    def after_as_of(events):
        return changed_from(events, AS_OF)

    def after_the_back_test(events):
        return changed_from(events, AS_OF - timedelta(28))

    original, meddled = run(unchanged), run(after_the_back_test)
    for change in (cut, after_as_of):
        assert predictions_of(run(change)).equals(predictions_of(original))
    assert not predictions_of(meddled).equals(predictions_of(original))
    before, after = backtest_of(original), backtest_of(meddled)
    assert before.drop("actual_lapses").equals(after.drop("actual_lapses"))
    assert not before["actual_lapses"].equals(after["actual_lapses"])
    earlier = pipeline_of(
        tmp_path / "unchanged/project.yaml", *QUICK, ONE, "lookback=70d", "as_of=2024-06-21"
    )
    assert predictions_of(earlier)["predicted_lapses"].equals(before["predicted_lapses"])


def test_users_who_left_before_lookback_are_still_learned_from(tmp_path):
    project = write_shop_project(tmp_path, users=300)
    pipeline = pipeline_of(project, *QUICK, ONE, "lookback=30d", "users=null")
    table, events = predictions_of(pipeline), pl.read_parquet(tmp_path / "events.parquet")
    rows = pl.read_parquet(pipeline.questions().folder / "shard-00000.parquet")
    assert len(set(rows["id"].cast(int)) - set(table["user_id"])) > 30
    stays = events.filter(pl.col("time").is_between(AS_OF, AS_OF + timedelta(28)))["user_id"]
    lapsed = ~table["user_id"].is_in(stays.implode())
    assert table["predicted_lapses"].mean() == pytest.approx(lapsed.mean(), abs=0.05)
    assert_frame_equal(model_of(pipeline).score(events, as_of=AS_OF), table, rel_tol=1e-4)


def test_without_as_of_the_moment_is_the_end_of_the_log_for_any_model(tmp_path):
    project = write_shop_project(tmp_path, users=120)
    events = pl.read_parquet(tmp_path / "events.parquet")
    refunded = pl.when("is_refund").then(-pl.col("amount")).otherwise("amount")
    (events := events.with_columns(amount=refunded)).write_parquet(tmp_path / "events.parquet")
    questions = "questions={n: {ask: count, within: 14d}, net: {ask: sum, of: amount, within: 14d}}"
    pipeline = pipeline_of(project, *QUICK[:2], questions, "models=[sequence-mlm]", "users=null")
    table = pl.read_parquet(pipeline.predict("sequence-mlm").folder / "predictions.parquet")
    pipeline.add_predictions()
    model = seqtab.load(pipeline.bundle("sequence-mlm").folder / "model")
    end = events["time"].max() + timedelta(microseconds=1)
    for scores in (model.score(events), model.score(events, as_of=end)):
        assert_frame_equal(scores, table, rel_tol=1e-4, abs_tol=1e-4)
    gone = events.group_by("user_id").agg(gone=pl.max("time") < end - timedelta(60))
    means = dict(table.join(gone, "user_id").group_by("gone").agg(pl.mean("predicted_n")).rows())
    assert 0 <= means[True] < means[False] / 3
    with pytest.warns(seqtab.InputWarning, match="Give `as_of`"):
        model.score(events.filter(user_id=3))


def test_sums_keep_their_sign_and_a_column_of_yes_and_no_is_counted(tmp_path):
    project = write_shop_project(tmp_path, users=250)
    events = pl.read_parquet(tmp_path / "events.parquet").with_columns(
        amount=pl.when("is_refund").then(-pl.col("amount")).otherwise("amount"),
        kind=pl.col("kind") == "complaint",
        weight=pl.col("weight").log() - 1,
    )
    events.write_parquet(tmp_path / "events.parquet")
    questions = """questions={net: {ask: sum, of: amount, within: 28d},
        refunds: {ask: sum, of: amount, where: is_refund, within: 28d},
        both_ways: {ask: sum, of: weight, within: 28d},
        lapses: {ask: none, within: 28d, among: {within: 28d}}}"""
    pipeline = pipeline_of(project, *QUICK, questions, "events.features.kind=numeric")
    table = predictions_of(pipeline)
    assert table["predicted_refunds"].max() < 0 < table["predicted_net"].min()
    assert abs(table["predicted_both_ways"].mean()) < 0.2
    later = events.filter(pl.col("time").is_between(AS_OF, AS_OF + timedelta(28)))
    assert table["predicted_net"].sum() == pytest.approx(later["amount"].sum(), rel=0.2)
    affected = table.join(events.filter("kind", pl.col("time") < AS_OF), "user_id", "semi")
    first = affected["reasons_lapses"].drop_nulls().list.first()
    assert (
        first.str.contains(r"^(1 of \d+ events|The (last|only) event) has kind = 1 \(").mean() > 0.7
    )
    with pytest.warns(seqtab.InputWarning, match="The log ends 23 days before `as_of`"):
        model_of(pipeline).score(events, as_of="2024-09-20")
