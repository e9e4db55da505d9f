from pathlib import Path

import pytest

from seqtab.bertis.corpus import BIG, Corpus
from seqtab.errors import InputError

IDS = ["A000045", "größe", "", "edges"]
SEQUENCES = [
    [0, 1, 1, 2, -3],
    [10**300, -(10**300), 1, 10**300],
    [],
    [BIG - 1, BIG, BIG + 1, -BIG, 2**63, -(2**63), 2**64 - 1],
]


def test_terms_and_ids_survive_saving(tmp_path: Path) -> None:
    Corpus.build(IDS, SEQUENCES).save(tmp_path / "corpus")
    corpus = Corpus.load(tmp_path / "corpus")
    assert (corpus.ids, list(corpus), corpus[-1]) == (IDS, SEQUENCES, SEQUENCES[-1])
    assert {type(term) for terms in corpus for term in terms} == {int}
    with pytest.raises(IndexError):
        corpus[4]


def test_equal_terms_share_a_code() -> None:
    corpus = Corpus.build(IDS, SEQUENCES)
    flat = [term for terms in SEQUENCES for term in terms]
    assert sorted(corpus.distinct()) == sorted(set(flat))
    assert [corpus.distinct()[code] for code in corpus.codes] == flat


def test_an_empty_corpus_loads(tmp_path: Path) -> None:
    Corpus.build([], []).save(tmp_path)
    assert len(Corpus.load(tmp_path)) == 0


def test_a_damaged_file_is_named(tmp_path: Path) -> None:
    Corpus.build(IDS, SEQUENCES).save(tmp_path)
    (tmp_path / "table.npy").write_bytes(b"")
    with pytest.raises(InputError, match=r"table\.npy"):
        Corpus.load(tmp_path)
