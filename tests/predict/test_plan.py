"""What is settled before any training: answers, cut-offs, back-test dates and refusals."""

from datetime import UTC, date, datetime, timedelta

import polars as pl
import pytest
from support import pipeline_of, write_project

from seqtab.cli import main
from seqtab.demo import write_shop_project
from seqtab.errors import InputError
from seqtab.project.loading import load_project
from seqtab.project.preflight import check_run
from seqtab.schemas.project.sources import datetime_at, shown_date
from seqtab.schemas.results.questions import BACKTEST_PLAN, PLAN, BacktestPlan, QuestionPlan

AS_OF = datetime(2024, 7, 19)


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return write_shop_project(tmp_path_factory.mktemp("shop"), users=200)


def planned(project, *overrides):
    folder = pipeline_of(project, f"as_of={AS_OF:%F}", *overrides).questions().folder
    rows = pl.read_parquet(folder / "shard-00000.parquet")
    return QuestionPlan.read(folder / PLAN), BacktestPlan.read(folder / BACKTEST_PLAN), rows


@pytest.mark.parametrize("memory", ["2GB", "1MB"])
def test_each_training_row_has_the_answer_that_the_log_gives(project, memory):
    questions = """questions={
        a: {ask: any, where: "kind = 'complaint'", within: 28d},
        b: {ask: none, where: NOT is_refund, within: 7d, among: {within: 10d, where: amount > 20}},
        c: {ask: count, where: "colour IN ('red', 'blue')", within: 7d},
        d: {ask: sum, of: amount, where: NOT is_refund, within: 10d}}"""
    plan, _, rows = planned(project, questions, f"scale.memory={memory}")
    events = pl.read_parquet(project.parent / "events.parquet").rename({"time": "at"})
    rows = rows.with_columns(user_id=pl.col("id").cast(int), time=pl.from_epoch("time", "us"))
    days = (pl.col("at") - pl.col("time")).dt.total_days(fractional=True)

    def ahead(length):
        return days.is_between(0, length, "left")

    truth = (
        rows.join(events, "user_id")
        .group_by("user_id", "time", "f0", "f1", "f2", "f3")
        .agg(
            a=(ahead(28) & (pl.col("kind") == "complaint")).any(),
            b=~(ahead(7) & ~pl.col("is_refund")).any(),
            c=(ahead(7) & pl.col("colour").is_in(["red", "blue"])).sum(),
            d=pl.col("amount").filter(ahead(10), ~pl.col("is_refund")).sum(),
            known=(days < 0).any(),
            among=(days.is_between(-10, 0, "left") & (pl.col("amount") > 20)).any(),
        )
    )
    assert truth["known"].all() and truth.drop_nulls("f1")["among"].all()
    for index, (name, horizon) in enumerate(zip("abcd", (28, 7, 7, 10), strict=True)):
        own = truth.drop_nulls(f"f{index}")
        assert own[f"f{index}"].to_list() == pytest.approx(own[name].cast(float).to_list())
        assert own[name].n_unique() > 1 and own["time"].max() == AS_OF - timedelta(horizon)
        latest = own.filter(pl.col("time") == pl.max("time"))[name]
        assert plan.questions[name].cut_offs[0].base_rate == pytest.approx(latest.mean())


def test_a_question_keeps_its_rows_when_another_is_added(project):
    alone = planned(project, "questions={a: {ask: any, within: 28d}}")[2]
    both = planned(project, "questions={a: {ask: any, within: 28d}, b: {ask: any, within: 3d}}")[2]
    assert both.drop_nulls("f0").drop("f1").equals(alone)


def test_back_tests_share_their_dates_and_skip_a_question_that_is_too_long(project):
    questions = (
        "{a: {ask: any, within: 7d}, b: {ask: any, within: 50d}, c: {ask: count, within: 120d}}"
    )
    _, tests, _ = planned(project, f"questions={questions}", "backtests=3")
    dates = [AS_OF.replace(tzinfo=UTC) - timedelta(days) for days in (50, 100, 150)]
    assert tests.dates == dict(zip(dates, [["a", "b"], ["a", "b"], ["a"]], strict=True))
    assert tests.skipped.keys() == {"b", "c"} and "too short" in tests.skipped["c"]
    assert not planned(project, "backtests=0")[1].dates


@pytest.mark.parametrize(
    ("question", "words"),
    [
        ("{ask: any, where: price > 3, within: 7d}", ["q.where", "price", "events.features"]),
        ("{ask: any, where: kind = complaint, within: 7d}", ["q.where", "single quotes"]),
        ("{ask: any, where: \"kind = 'Complaint'\", within: 7d}", ["q.where", "letter case"]),
        ("{ask: any, where: kind > 3, within: 7d}", ["q.where"]),
        ('{ask: any, where: "true; DROP TABLE x", within: 7d}', ["q.where"]),
        ("{ask: any, where: \"EXISTS (FROM 'project.yaml')\", within: 7d}", ["q.where"]),
        ("{ask: any, where: amount > avg(amount) OVER (), within: 7d}", ["q.where"]),
        ("{ask: any, within: 7d, among: {where: amount < 0}}", ["q.among.where", "no event"]),
        ("{ask: any, within: 300d}", ["q.within", "300 days", "covers only", "shorten"]),
        (
            "{ask: none, within: 120d, where: \"time < '2024-01-25'\"}",
            ["only 0"],
        ),
        ("{ask: sum, within: 7d}", ["`of`"]),
        ("{ask: sum, of: colour, within: 7d}", ["colour", "amount, weight"]),
        ("{ask: any, of: amount, within: 7d}", ["remove `of`".capitalize()]),
    ],
)
def test_a_bad_question_stops_the_run_before_training(project, question, words):
    overrides = f"as_of={AS_OF:%F}", f"questions={{q: {question}}}"
    with pytest.raises(InputError) as error:
        check_run(load_project(project, overrides), project, "report", [])
        pipeline_of(project, *overrides).run_to("validate")
    assert all(word in str(error.value) for word in words), error.value


def test_an_export_of_only_the_active_users_is_named_as_the_cause_of_a_jump(tmp_path):
    project = write_shop_project(tmp_path, users=3000)
    question = "questions={q: {ask: any, within: 28d, among: {within: 60d}}}"
    assert not planned(project, question)[0].warnings
    events = pl.read_parquet(tmp_path / "events.parquet").filter(pl.col("time") < AS_OF)
    # Customers here buy weekly, so keep one order in eight to have some who pause.
    events = events.sample(fraction=1 / 8, seed=0)
    active = pl.max("time").over("user_id") > AS_OF - timedelta(35)
    events.filter(active).write_parquet(tmp_path / "events.parquet")
    (warning,) = planned(project, question)[0].warnings
    assert "jumps" in warning and "last 35 days" in warning and "recently active" in warning


def test_a_log_that_ends_early_gives_no_answers_from_beyond_its_end(project):
    plan, tests, rows = planned(project, "as_of=2024-09-20")
    last = pl.read_parquet(project.parent / "events.parquet")["time"].max()
    assert pl.from_epoch(rows["time"], "us").max() + timedelta(28) < last + timedelta(seconds=1)
    assert max(tests.dates).replace(tzinfo=None) + timedelta(28) < last + timedelta(seconds=1)
    assert any("The log ends 23 days before `as_of`" in warning for warning in plan.warnings)


def test_init_suggests_a_question_that_check_then_spells_out(project, tmp_path, capsys):
    out = tmp_path / "p.yaml"
    assert main(["init", str(project.parent / "events.parquet"), "-o", str(out)]) == 0
    text = out.read_text()
    out.write_text(text.replace("# questions:\n# ", "questions:\n"))
    assert load_project(out).questions["lapses"].ask == "none"
    capsys.readouterr()
    assert main(["check", str(out), "--set=train.size=tiny"]) == 0
    printed = capsys.readouterr().out
    assert "lapses: Among users with an event in the last" in printed
    assert "Base rate" in printed and printed.count("%\n") > 5 and "back-tested at" in printed


def test_init_suggests_nothing_for_a_log_of_one_moment(tmp_path):
    write_project(
        tmp_path, {"e.csv": "user_id,time\n" + "".join(f"{i},2024-01-01\n" for i in range(9))}
    )
    assert main(["init", str(tmp_path / "e.csv"), "-o", str(tmp_path / "p.yaml")]) == 0
    assert "questions" not in (tmp_path / "p.yaml").read_text()


def test_a_log_of_dates_keeps_whole_days_across_daylight_saving(tmp_path):
    project = write_shop_project(tmp_path, users=200)
    events = pl.read_parquet(tmp_path / "events.parquet").with_columns(pl.col("time").dt.date())
    events.write_parquet(tmp_path / "events.parquet")
    settings = "timezone=America/New_York", "as_of=null"
    plan, tests, _ = planned(
        project, *settings, "questions={q: {ask: count, within: 60d}}", "backtests=2"
    )
    assert shown_date(datetime_at(plan.as_of), plan.timezone) == str(
        events["time"].max() + timedelta(1)
    )
    assert all(len(shown_date(each, plan.timezone)) == 10 for each in tests.dates)
    for cut_off in plan.questions["q"].cut_offs:
        day = date.fromisoformat(shown_date(cut_off.as_of, plan.timezone))
        asked = events.filter(pl.min("time").over("user_id") < day)
        count = asked["time"].is_between(day, day + timedelta(59)).sum()
        assert cut_off.base_rate * cut_off.users == pytest.approx(count)
    assert day < date(2024, 3, 10) < day + timedelta(59)
    with pytest.raises(InputError, match="`m` means minutes"):
        planned(project, *settings, "questions={q: {ask: any, within: 3m}}")
