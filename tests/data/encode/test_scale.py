"""Shards, samples and hashing: what keeps memory within its setting."""

import json

import numpy as np
import polars as pl
import pytest
from safetensors.numpy import load_file
from scipy.special import expit
from support import build_arrays

from seqtab.ads.views import split_users
from seqtab.bots import clusters
from seqtab.bots.stage import find_bots
from seqtab.data import ids
from seqtab.data.encode import fitting
from seqtab.data.encode.arrays import Arrays
from seqtab.data.outputs import read_embeddings, write_embeddings
from seqtab.data.prepare.samples import sample_of
from seqtab.data.tables import Tables
from seqtab.demo import write_ads_project
from seqtab.evaluate.probe import probe
from seqtab.schemas.features import RESERVED, UNKNOWN
from seqtab.schemas.project.bots import BotRule
from seqtab.schemas.results.ads import BotsResult, ProbeResult
from seqtab.train.rng import batch_at

USERS, SMALL = 4000, "scale.memory=4MB"


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = write_ads_project(folder := tmp_path_factory.mktemp("scale"), USERS)
    labels = pl.read_parquet(folder / "labels.parquet")
    labels.with_columns(came_back=pl.col("user_id") % 100 == 0).write_parquet(
        folder / "labels.parquet"
    )
    # Users who have only attributes or only events, and shards in which a text is always missing.
    users, events = (pl.read_parquet(folder / f"{name}.parquet") for name in ("users", "events"))
    users = users.with_columns(joined=pl.date(2020, 1, 1), note=pl.col("tier") + " plan")
    users.filter(pl.col("user_id") % 7 > 0).write_parquet(folder / "users.parquet")
    events = events.with_columns(query=pl.when(pl.col("user_id") > 100_700).then("query"))
    events.filter(pl.col("user_id") % 70 != 1).write_parquet(folder / "events.parquet")
    more = "    joined: datetime\n    note: text\n    devices:"
    project.write_text(project.read_text().replace("    devices:", more))
    return project


@pytest.fixture(scope="module")
def small(project):
    return build_arrays(project, SMALL)


def test_shards_do_not_change_what_a_user_is(project, small):
    folder = build_arrays(project)
    whole, sharded = Arrays.open(folder), Arrays.open(small)
    assert len(list(small.glob("events/shard-*"))) > 10 and len(list(folder.glob("events/s*"))) == 1
    for name in ("offsets.npy", "times.npy", "vocabularies.json", "popularity.safetensors"):
        assert (small / name).read_bytes() == (folder / name).read_bytes()
    assert (whole.layout, whole.clock) == (sharded.layout, sharded.clock)
    for one, many in ((whole.events, sharded.events), (whole.static, sharded.static)):
        for part in ("numbers", "seen", "back", "popular", "ties"):
            np.testing.assert_array_equal(getattr(one, part), getattr(many, part))
        ((text, _),) = one.bags.items()
        assert len(many.text_stats[text]) > len(
            one.text_stats[text]
        )  # each piece numbers its own texts
        np.testing.assert_array_equal(*(np.delete(t.codes, text, 1) for t in (one, many)))
        np.testing.assert_array_equal(*(t.text_stats[text][t.codes[:, text]] for t in (one, many)))
        np.testing.assert_equal(*(tuple(t.bags[text].take(t.codes[:, text])) for t in (one, many)))


def test_derived_labels_do_not_depend_on_the_memory(project):
    derived = "labels={derived: {dear: {within: 3d, where: price > 50}}}"
    given = (derived, "as_of=2024-03-10", "bots=null")
    folders = [build_arrays(project, *given, *more) for more in ([], [SMALL])]
    one, many = (pl.read_parquet(folder / "outcomes/shard-00000.parquet") for folder in folders)
    assert one.equals(many) and 0 < one["f0"].mean() < 1


def test_values_beyond_a_full_vocabulary_share_buckets_by_hash(project, monkeypatch):
    monkeypatch.setattr(fitting, "LARGEST_VOCABULARY", 100)
    monkeypatch.setattr(fitting, "BUCKETS", 64)
    folder = build_arrays(project, SMALL)
    data, products = Arrays.open(folder), pl.read_parquet(folder / "events/shard-*")["f2"]
    assert [column.buckets for column in data.layout.events.symbolic] == [0, 0, 64]
    pairs = pl.DataFrame({"value": products, "code": data.events.codes[:, 2]}).unique()
    assert pairs["value"].is_unique().all() and UNKNOWN not in pairs["code"]
    assert set(pairs["code"]) == set(range(RESERVED, RESERVED + 164))
    assert pairs.filter(pl.col("code") < RESERVED + 100).height == 100


def test_an_epoch_in_blocks_takes_every_example_once(monkeypatch):
    monkeypatch.setattr("seqtab.train.rng.SHUFFLE_BLOCK", 16)
    epochs = np.concatenate([batch_at(step, 105, 15, 0) for step in range(14)]).reshape(2, -1)
    assert (np.sort(epochs) == np.arange(105)).all() and (epochs[0] != epochs[1]).any()


def test_the_split_does_not_depend_on_the_blocks(monkeypatch):
    _, expected = split_users(500, 3)
    monkeypatch.setattr("seqtab.ads.views.SHUFFLE_BLOCK", 64)
    training, held_out = split_users(500, 3)
    assert held_out.tolist() == expected.tolist()
    assert training[np.arange(len(training))].tolist() == sorted(set(range(500)) - set(held_out))


@pytest.fixture
def scored(project, small, tmp_path, monkeypatch):
    """Embeddings in several row groups that half tell who is a bot, and who came back."""
    monkeypatch.setattr(ids, "ROW_GROUP", 900)
    labels = pl.read_parquet(project.parent / "labels.parquet").sort("user_id")
    vectors = np.random.default_rng(0).normal(size=(USERS, 8)).astype(np.float32)
    vectors[:, 0] += 6 * (labels["kind"] != "human").to_numpy()
    vectors[:, 1] += 2 * labels["came_back"].to_numpy()
    np.save(tmp_path / "part.npy", vectors)
    write_embeddings("user_id", ids.id_batches(small), [tmp_path / "part.npy"], tmp_path / "e")
    tables = Tables(*(small / name if (small / name).exists() else None for name in Tables._fields))
    return tmp_path / "e", tables, labels, vectors


def test_a_sampled_probe_keeps_a_rare_class_and_its_true_rate(small, scored, tmp_path):
    file, tables, labels, vectors = scored
    rows = sample_of(small, small).rows
    np.testing.assert_array_equal(read_embeddings(file, rows), vectors[rows])
    assert 1000 <= len(rows) < 1100 and labels["came_back"][rows].sum() == USERS // 100
    probe(file, small, tables, False, tmp_path, small)
    assert ProbeResult.read(tmp_path / "probe.json").labels["came_back"].score.value > 0.85
    saved = load_file(tmp_path / "probes.safetensors")
    chances = expit(vectors @ saved["weights"][1] + saved["bias"][1])
    assert chances.mean() == pytest.approx(0.01, rel=0.3)
    assert "samples of about 1,000 of the 4,000" in (small / "profile.json").read_text()


def test_a_sampled_bot_rule_flags_everyone_and_keeps_its_rate(small, scored, tmp_path, monkeypatch):
    monkeypatch.setattr(clusters, "_MOST_AT_ONCE", 500)
    file, tables, labels, _ = scored
    rule = BotRule(fpr=0.05, unit="users", method="combined", rules={"none": "users > 4000"})
    find_bots(file, small, tables, rule, "user_id", 0, tmp_path, small)
    flags, result = (
        pl.read_parquet(tmp_path / "bots.parquet"),
        BotsResult.read(tmp_path / "bots.json"),
    )
    human = labels["kind"] == "human"
    assert (
        flags["user_id"].equals(labels["user_id"])
        and result.flagged_users == flags["flagged"].sum()
    )
    assert flags["flagged"].filter(labels["purchased"]).mean() <= 0.05
    assert flags["flagged"].filter(~human).mean() > 0.9 < result.methods["combined"].recall.value
    worst = result.flagged_clusters[0]
    assert worst.users == (flags["cluster"] == worst.cluster).sum()
    assert json.loads((tmp_path / "examples.json").read_text())["by_cluster"][str(worst.cluster)]
    assert sample_of(small, small, "judged").weights.sum() == pytest.approx(USERS)
