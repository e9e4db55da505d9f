"""A model folder whose files do not belong together is refused, and the file is named."""

import json
import shutil

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file
from support import STORED

import seqtab
from seqtab.cli import main

FILES = STORED / "events.csv", STORED / "users.csv"
LATEST = max(STORED.parent.glob("format-*"))
pytestmark = pytest.mark.filterwarnings("ignore::seqtab.InputWarning")


@pytest.fixture(scope="module")
def twins(tmp_path_factory):
    """Two folders that today's code wrote, from runs that differ in their seed alone."""
    folders = [tmp_path_factory.mktemp("twin") for _ in range(2)]
    for seed, folder in enumerate(folders):
        seqtab.UserEmbedder(*FILES, size="tiny", steps=1, seed=seed).fit().save(folder)
    return folders


def other_weights(folder, other):
    return shutil.copy(other / "weights.safetensors", folder)


def half_zeros(folder, _):
    content = (file := folder / "weights.safetensors").read_bytes()
    file.write_bytes(content[: len(content) // 2].ljust(len(content), b"\0"))
    return file


def reordered(folder, _):
    words = json.loads((file := folder / "vocabularies.json").read_text())
    words["events"][0].reverse()
    file.write_text(json.dumps(words))
    return file


@pytest.mark.parametrize("spoil", [other_weights, half_zeros, reordered])
def test_embed_refuses_a_file_of_the_right_shape_and_another_content(
    twins, tmp_path, capsys, spoil
):
    folder, out = shutil.copytree(twins[0], tmp_path / "m"), tmp_path / "out.parquet"
    file = spoil(folder, twins[1])
    assert main(["embed", str(folder), str(FILES[0]), "-o", str(out)]) == 2
    assert capsys.readouterr().err.startswith(f"seqtab: {file}: ") and not out.exists()


def parts_of(version):
    files = (file for file in version.glob("*/model/**/*") if file.is_file())
    return [file.relative_to(version) for file in sorted(files) if file.name != "model.json"]


def copied(version, part, tmp_path):
    folder = shutil.copytree(version / part.parts[0] / "model", tmp_path / "model")
    return folder, folder.joinpath(*part.parts[2:])


@pytest.mark.parametrize("part", parts_of(LATEST), ids=str)
def test_one_changed_byte_in_any_file_is_noticed(tmp_path, part):
    folder, file = copied(LATEST, part, tmp_path)
    content = file.read_bytes()
    file.write_bytes(content[:-1] + (b" " if content[-1:] != b" " else b"\n"))
    with pytest.raises(seqtab.InputError, match=f"^{file}: "):
        seqtab.load(folder)


@pytest.mark.parametrize("part", parts_of(STORED), ids=str)
def test_format_1_has_its_shapes_checked(tmp_path, part):
    folder, file = copied(STORED, part, tmp_path)
    if file.suffix == ".json":
        words = json.loads(file.read_text())
        words["events"][0].pop()
        file.write_text(json.dumps(words))
    elif file.suffix == ".npy":
        array = np.load(file)
        np.save(file, np.concatenate([array, np.ones((1, *array.shape[1:]), array.dtype)]))
    else:
        tensors = load_file(file)
        name = max(sorted(tensors), key=lambda name: tensors[name].ndim)
        save_file(tensors | {name: np.concatenate([tensors[name]] * 2, -1)}, file)
    with pytest.raises(seqtab.InputError, match=file.name):
        seqtab.load(folder)


def test_a_run_does_not_start_from_weights_of_another_shape(tmp_path, capsys):
    folder = shutil.copytree(STORED / "seqtab/model", tmp_path / "model")
    shutil.copy(STORED / "sequence-tab-mlm/model/weights.safetensors", folder)
    settings = (f"start_from={folder}", "models=[seqtab]", "train={}", "recipe={}")
    assert main(["check", str(STORED / "ads.yaml"), *(f"--set={each}" for each in settings)]) == 2
    assert "weights.safetensors" in capsys.readouterr().err
