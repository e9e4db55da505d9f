"""Files and folders are written whole or not at all."""

import os

import pytest

from seqtab.data.replacing import new_folder, replace_text


def test_a_replaced_file_keeps_its_permissions_and_the_link_to_it(tmp_path):
    (file := tmp_path / "file").write_text("old")
    file.chmod(0o600)
    (link := tmp_path / "link").symlink_to(file)
    replace_text(link, "new")
    assert link.is_symlink() and (file.read_text(), file.stat().st_mode & 0o777) == ("new", 0o600)


def test_a_pipe_is_written_to_directly(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)) as reader:
        replace_text(pipe, "text")
        assert reader.read() == "text" and pipe.is_fifo()


@pytest.mark.parametrize("exists", [False, True])
def test_a_folder_that_failed_does_not_block_the_next_attempt(tmp_path, exists):
    folder = tmp_path if exists else tmp_path / "model"
    with pytest.raises(KeyboardInterrupt), new_folder(folder) as draft:
        (draft / "half").touch()
        raise KeyboardInterrupt
    assert not list(tmp_path.iterdir())
    with new_folder(folder) as draft:
        (draft / "whole").touch()
    assert list(folder.iterdir()) == [folder / "whole"]
