import errno
import os
import subprocess
import sys

import pytest

from bitfleet import BitfleetError
from bitfleet.outputs import MODEL, FileKind, FolderKind, claim_output, claim_outputs

EXPORT = FolderKind("an export", "record.json", "export 1")
RESULTS = FolderKind("results", "record.json", "results 1", renewable=False, shared=True)


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def write(path, kind, content, **options):
    with claim_output(path, kind, **options) as output:
        return output.write_folder(content) if isinstance(content, dict) else output.write(content)


@pytest.mark.parametrize("old", [b"BFMD old", b"BFMO old", b""])
def test_an_earlier_output_is_replaced_and_no_lock_is_left(tmp_path, old):
    (tmp_path / "model.bfm").write_bytes(old)
    write(tmp_path / "model.bfm", MODEL, b"BFMD new")
    assert contents(tmp_path) == {"model.bfm": b"BFMD new"}


@pytest.mark.parametrize(
    ("kind", "old", "is_input", "cause"),
    [
        (MODEL, b"BFST a state", False, "is not a bitfleet model"),
        (MODEL, b"BFMD", True, "is an input"),
        (FileKind("a supernet"), b"hours of work", False, "exists"),
    ],
)
def test_anything_else_needs_overwrite(tmp_path, kind, old, is_input, cause):
    path, alias = tmp_path / "file", tmp_path / "alias"
    path.write_bytes(old)
    alias.symlink_to(path)
    inputs = ["fashion-mnist", None, alias if is_input else None]
    with pytest.raises(BitfleetError, match=cause):
        write(path, kind, b"new", inputs=inputs)
    assert path.read_bytes() == old
    write(path, kind, b"new", inputs=inputs, overwrite=True)
    assert path.read_bytes() == b"new"


@pytest.mark.parametrize(("kind", "content"), [(MODEL, b"second"), (EXPORT, {"a": b"second"})])
def test_a_second_command_is_refused_while_the_first_runs(tmp_path, kind, content):
    with claim_output(tmp_path / "out", kind):
        for _ in range(2):
            with pytest.raises(BitfleetError, match="another bitfleet command"):
                write(tmp_path / "out", kind, content, overwrite=True)
    assert list(tmp_path.iterdir()) == []


def test_a_file_that_appears_meanwhile_is_kept_beside_the_result(tmp_path):
    with claim_output(tmp_path / "model.bfm", MODEL) as output:
        (tmp_path / "model.bfm").write_bytes(b"theirs")
        with pytest.raises(BitfleetError, match=r"model-2\.bfm"):
            output.write(b"ours")
    assert contents(tmp_path) == {"model.bfm": b"theirs", "model-2.bfm": b"ours"}


def test_a_folder_loses_only_unchanged_files_on_its_record(tmp_path):
    out = tmp_path / "out"
    (out / "models").mkdir(parents=True)
    (out / "models/2026.bfm").write_bytes(b"mine")
    write(out, RESULTS, {"models/01.bfm": b"1", "models/02.bfm": b"2", "input.bfs": b"3"})
    (out / "models/02.bfm").write_bytes(b"edited")
    with pytest.raises(BitfleetError, match="already holds results"):
        write(out, RESULTS, {"new": b"4"})
    write(out, RESULTS, {"new": b"4"}, overwrite=True, inputs=[out / "input.bfs"])
    assert contents(out).keys() == {"models/2026.bfm", "models/02.bfm", "input.bfs", "new", "record.json"}


def test_an_edit_stays_until_its_file_changes(tmp_path):
    write(tmp_path, EXPORT, {"main.c": "one\n", "model.c": "one\n"})
    (tmp_path / "main.c").write_bytes(b"edited")
    (tmp_path / "model.c").write_bytes(b"one\r\n")
    assert write(tmp_path, EXPORT, {"main.c": "one\n", "model.c": "two\n"}) == ["main.c"]
    before = contents(tmp_path)
    assert (before["main.c"], before["model.c"]) == (b"edited", b"two\n")
    with pytest.raises(BitfleetError, match=r"your own main\.c"):
        write(tmp_path, EXPORT, {"model.c": "three\n", "main.c": "three\n"})
    assert contents(tmp_path) == before


def test_a_record_cannot_reach_outside_its_folder(tmp_path):
    write(tmp_path / "out", EXPORT, {"a": b"same"})
    (tmp_path / "a").write_bytes(b"same")
    record = tmp_path / "out/record.json"
    record.write_text(record.read_text().replace('"a"', '"../a"'))
    write(tmp_path / "out", EXPORT, {})
    assert (tmp_path / "a").exists()


def test_outputs_that_belong_together_stay_together_when_one_is_taken(tmp_path):
    paths = tmp_path / "next.bfm", tmp_path / "next.bfs"
    with claim_outputs(dict.fromkeys(paths, MODEL)) as write_all:
        paths[1].write_bytes(b"theirs")
        with pytest.raises(BitfleetError, match=r"next-2\.bfm and .*next-2\.bfs"):
            write_all(dict.fromkeys(paths, b"ours"))
    assert contents(tmp_path) == {"next.bfs": b"theirs", "next-2.bfm": b"ours", "next-2.bfs": b"ours"}


def test_a_folder_that_cannot_be_written_whole_stays_as_it_was(tmp_path):
    out, doomed = tmp_path / "out", tmp_path / "doomed"

    class Vanishing(type(doomed)):
        def __fspath__(self):  # read once for its checksum, and gone when it is copied
            reads.append(self)
            return str(doomed if len(reads) == 1 else tmp_path / "missing")

    doomed.write_bytes(b"last")
    for before in ({}, {"core/a": b"old"}):
        if before:
            write(out, EXPORT, before)
        reads, earlier = [], contents(out)
        with pytest.raises(FileNotFoundError):
            write(out, EXPORT, {"core/a": b"new", "b": Vanishing(doomed)})
        assert contents(out) == earlier


WITHOUT_LOCKS = """
import fcntl, os, sys
from bitfleet.outputs import MODEL, claim_output
def refuse(*_):
    raise OSError(int(sys.argv[2]), "no locks")
fcntl.flock = refuse
with claim_output(sys.argv[1], MODEL):
    os._exit(0)
"""


@pytest.mark.parametrize("code", [errno.ENOLCK, errno.ENOSYS])
def test_a_file_system_without_locks_serves_as_well(tmp_path, monkeypatch, code):
    def refuse(*_):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", refuse)
    subprocess.run([sys.executable, "-c", WITHOUT_LOCKS, tmp_path / "out", str(code)], check=True)
    with claim_output(tmp_path / "out", MODEL) as output:  # though a killed command never let go
        with pytest.raises(BitfleetError, match="another bitfleet command"):
            write(tmp_path / "out", MODEL, b"BFMD second")
        output.write(b"BFMD first")
    assert contents(tmp_path) == {"out": b"BFMD first"}
