import os

import pytest

from bitfleet import BitfleetError
from bitfleet.files import replacing, write_atomically, write_together


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    path = tmp_path / "new folder" / "model.bfm"
    write_atomically(path, "old")
    with pytest.raises(KeyboardInterrupt), replacing(path) as temporary:
        temporary.write_text("half")
        raise KeyboardInterrupt
    assert list(path.parent.iterdir()) == [path]
    assert path.read_text() == "old"


def test_a_link_is_written_through(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "real")
    write_atomically(tmp_path / "link", b"new")
    assert (tmp_path / "real").read_bytes() == b"new"


def test_a_folder_is_refused(tmp_path):
    with pytest.raises(BitfleetError, match="is a folder"):
        write_atomically(tmp_path, b"")


@pytest.mark.parametrize("mode", [0o600, 0o755, 0o444])
def test_replacing_keeps_the_mode(tmp_path, mode):
    path = tmp_path / "model.bfm"
    path.write_text("old")
    path.chmod(mode)
    write_atomically(path, "new")
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", mode)


def test_a_full_disk_names_the_file(tmp_path):
    with pytest.raises(OSError, match=r"No space.*model\.bfm"), replacing(tmp_path / "model.bfm"):
        raise OSError(28, "No space left on device")


@pytest.mark.parametrize("links", [True, False])
@pytest.mark.parametrize("failing", ["fsync", "replace"])
def test_files_change_together_or_not_at_all(tmp_path, monkeypatch, failing, links):
    paths, calls, real = [tmp_path / name for name in ("a", "new", "b")], [], getattr(os, failing)
    write_together({paths[0]: "old", paths[2]: "old"})

    def fail_at_the_last(*arguments):
        calls.append(arguments)
        if len(calls) == len(paths):
            raise OSError(28, "No space left on device")
        return real(*arguments)

    monkeypatch.setattr(os, failing, fail_at_the_last)
    if not links:
        monkeypatch.setattr(os, "link", lambda *_: os.stat(tmp_path / "missing"))
    with pytest.raises(OSError, match="No space"):
        write_together(dict.fromkeys(paths, "new"))
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"a": "old", "b": "old"}
    write_together(dict.fromkeys(paths, "new"))
    assert [path.read_text() for path in tmp_path.iterdir()] == ["new"] * 3


def test_a_save_removes_only_temporary_files_that_were_abandoned(tmp_path):
    old, recent, users = (tmp_path / f".{name}.partial" for name in ("0123456789ab", "ba9876543210", "mine"))
    for path in (old, recent, users):
        path.touch()
    for path in (old, users):
        os.utime(path, (0, 0))
    with replacing(tmp_path / "slow") as in_use:
        in_use.write_text("half")
        write_atomically(tmp_path / "quick", "")
    assert {path.name for path in tmp_path.iterdir()} == {recent.name, users.name, "slow", "quick"}
