"""Similar users and lookalikes, in a table of embeddings."""

import numpy as np
import polars as pl
import pytest

import seqtab
from seqtab.cli import main
from seqtab.inference.search import embedding_table

USERS, GROUP = 600, 60
VECTORS = np.random.default_rng(0).normal(size=(USERS, 16)).astype(np.float32)
VECTORS[:GROUP, :4] += 3
IDS = [f"{i:03}" for i in range(USERS)]
TABLE = pl.DataFrame({"user_id": IDS, "embedding": VECTORS * np.arange(1, 17, dtype=np.float32)})


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(embedding_table, "_BLOCK", 64)


def spoiled(*rows):
    vectors = TABLE["embedding"].to_list()
    for row, vector in zip(rows, ([np.nan] * 16, [np.inf, *[0.0] * 15], None), strict=False):
        vectors[row] = vector
    return TABLE.with_columns(embedding=pl.Series(vectors, dtype=pl.List(pl.Float32)))


def test_the_search_in_blocks_is_exact_for_files_and_frames(tmp_path):
    standard = (VECTORS - VECTORS.mean(0)) / VECTORS.std(0)
    unit = standard / np.linalg.norm(standard, axis=1, keepdims=True)
    asked = [599, 3, 3, 70]
    expected = np.argsort(-unit[asked] @ unit.T)[:, 1:101].ravel()
    TABLE.write_parquet(file := tmp_path / "e.parquet")
    for table in (TABLE, TABLE.to_pandas(), TABLE.to_arrow(), file):
        found = seqtab.similar(table, [IDS[i] for i in asked], k=100)
        assert found["neighbour"].to_list() == [IDS[i] for i in expected]
        assert found["user_id"][::100].to_list() == [IDS[i] for i in asked]
    assert len(seqtab.similar(TABLE, "003", k=10**6)) == USERS - 1


@pytest.mark.parametrize("search", [seqtab.similar, seqtab.lookalikes])
def test_bad_embeddings_and_unknown_ids_are_left_out_with_a_warning(search):
    with pytest.warns(seqtab.InputWarning) as caught:
        found = search(spoiled(1, 200, 599), ["000", "nobody", "001", "002"], 20)
    bad, unknown = (str(each.message) for each in caught)
    assert "3 had a missing or infinite" in bad and "'001'" in bad
    assert "4 ids given, 2 had no embedding" in unknown and "'nobody'" in unknown
    clean = search(
        TABLE.filter(~pl.col("user_id").is_in(["001", "200", "599"])), ["000", "002"], 20
    )
    assert found[:, :-1].equals(clean[:, :-1])
    np.testing.assert_allclose(found[:, -1], clean[:, -1], atol=1e-4)


def test_whole_floats_match_whole_ids_and_repeated_users_are_warned_of():
    table = TABLE.with_columns(pl.col("user_id").cast(int))
    assert seqtab.similar(table, [17.0]).equals(seqtab.similar(table, 17))
    with pytest.warns(seqtab.InputWarning, match="'5' has several embeddings"):
        seqtab.similar(pl.concat([table, table[5]]), 17)


def test_lookalikes_are_the_rest_of_the_seeds_group():
    found = seqtab.lookalikes(TABLE, IDS[:10] * 2, k=50)
    assert found.columns == ["user_id", "score"] and found["score"].is_sorted(descending=True)
    assert len(set(found["user_id"]) & set(IDS[10:GROUP])) >= 48
    assert set(seqtab.lookalikes(TABLE, TABLE[:10])["user_id"]) == set(IDS[10:])
    assert seqtab.lookalikes(TABLE, IDS).is_empty()


@pytest.mark.parametrize(
    ("table", "seeds", "k", "message"),
    [
        (TABLE, [], 5, "there are no ids"),
        (TABLE, [1, 2], 5, "'1' has no embedding.*look like '000'"),
        (TABLE, ["001"], 0, "`k` is 0"),
        (TABLE, pl.DataFrame({"id": ["001"]}), 5, "seed_ids.*'user_id'"),
        (pl.concat([TABLE, TABLE[5]]), ["001"], 5, "'005' has several rows"),
        (TABLE.with_columns(embedding=1.0), ["001"], 5, "expected lists of numbers"),
        (TABLE.clear(), ["001"], 5, "it needs rows"),
        (spoiled(0)[:1], ["000"], 5, "no embedding consists of finite"),
        (pl.DataFrame({"id": [1, 2], "embedding": [[1.0], [1.0, 2.0]]}), [1], 5, "row 2.*length"),
    ],
)
def test_mistakes_are_named(table, seeds, k, message):
    with pytest.raises(seqtab.InputError, match=message):
        seqtab.lookalikes(table, seeds, k)


def test_the_command_reads_seeds_as_a_spreadsheet_saves_them(tmp_path, capsys):
    TABLE.write_parquet(embeddings := tmp_path / "e.parquet")
    seeds, out = tmp_path / "seeds.csv", tmp_path / "out.parquet"
    seeds.write_text("Note;USER_ID\r\na;001\r\n\r\nb;002\r\nc;001\r\nd;gone\r\n", "utf-8-sig")
    command = ["lookalikes", str(embeddings), str(seeds), "-k", "7", "-o"]
    assert main([*command, str(out)]) == 0 and "'gone'" in capsys.readouterr().err
    assert pl.read_parquet(out).equals(seqtab.lookalikes(TABLE, ["001", "002"], 7))
    seeds.write_text("001\n002\n")
    assert pl.read_parquet(out).equals(seqtab.lookalikes(TABLE, seeds, 7))
    seeds.write_text("id,note\n001,a\n")
    assert main([*command, str(out)]) == 2
    assert capsys.readouterr().err.endswith("('id', 'note'). Add the column.\n")
    assert main([*command, str(seeds)]) == 2 and "replace an input" in capsys.readouterr().err


def test_seeds_may_have_the_several_id_columns_or_their_join():
    parts = {"ip": pl.col("user_id").str.head(2), "agent": pl.col("user_id").str.tail(1)}
    table = TABLE.select(**parts, embedding="embedding")
    table = table.select(pl.concat_str("ip", "agent", separator="|").alias("ip+agent"), pl.all())
    found = seqtab.lookalikes(table, table[:10, ["agent", "ip"]], 30)
    assert found.equals(seqtab.lookalikes(table, table[:10, ["ip+agent"]], 30))
    assert (found["ip"] + found["agent"]).equals(seqtab.lookalikes(TABLE, IDS[:10], 30)["user_id"])
