import gzip
import hashlib
import http.server
import io
import shutil
import tarfile
import threading
import zlib

import numpy as np
import pytest

from bitfleet.data import Split, align_labels, download, load_dataset, loading
from bitfleet.data.official import CIFAR10_LABELS, hold_out
from bitfleet.errors import BitfleetError

IMAGES = np.random.default_rng(0).integers(0, 256, (40, 32, 32, 3), np.uint8)
LABELS = np.arange(40) % 10


def cifar_records(*label_columns):
    planes = IMAGES.transpose(0, 3, 1, 2).reshape(40, -1)
    return np.column_stack([*label_columns, planes]).astype(np.uint8).tobytes()


def test_the_bundled_sample():
    sample = load_dataset("fashion-mnist")
    assert (sample.train, sample.shape, len(sample.held_out)) == (None, (28, 28, 1), 2453)
    assert np.bincount(sample.test.labels).tolist() == [300] * 10
    checksums = [zlib.crc32(image.tobytes()) for image in sample.held_out.images]
    assert checksums == sorted(checksums)
    assert {checksum % 25 for checksum in checksums} == {0}
    assert "Zalando" in (loading.FASHION_SAMPLE / "LICENSE").read_text()


@pytest.mark.skipif(not loading.DEBIAN_FASHION_MNIST.is_dir(), reason="needs Debian's dataset-fashion-mnist")
def test_the_sample_is_what_training_holds_out():
    full, sample = load_dataset("fashion-mnist", full=True), load_dataset("fashion-mnist")
    assert (len(full.train) + len(full.held_out), len(full.test)) == (60_000, 10_000)
    assert np.array_equal(full.held_out.images, sample.held_out.images)
    assert np.array_equal(full.held_out.labels, sample.held_out.labels)


def test_without_the_full_set_the_error_says_where_to_get_it(monkeypatch, tmp_path):
    monkeypatch.setattr(loading, "DEBIAN_FASHION_MNIST", tmp_path / "absent")
    with pytest.raises(BitfleetError, match="dataset-fashion-mnist"):
        load_dataset("fashion-mnist", full=True)


def test_real_cifar10(test_data):
    cifar = load_dataset(test_data)
    assert (len(cifar.train), len(cifar.held_out), len(cifar.test)) == (48_041, 1959, 10_000)
    assert np.array_equal(cifar.test.images[:200], np.load(test_data / "corruption-reference/clean.npy"))


def test_holding_out_ignores_file_order():
    split = Split(np.random.default_rng(0).integers(0, 256, (500, 4, 4, 1), np.uint8), np.arange(500))
    (train, held_out), (_, reversed_held_out) = hold_out(split), hold_out(split[::-1])
    assert held_out.labels.tolist() == reversed_held_out.labels.tolist() != []
    assert sorted([*train.labels, *held_out.labels]) == list(range(500))


def test_cifar100_uses_fine_labels_and_can_be_reshaped(tmp_path):
    (tmp_path / "fine_label_names.txt").write_text("".join(f"kind_{n}\r\n" for n in range(100)) + "\n")
    for name in ("train.bin", "test.bin"):
        (tmp_path / name).write_bytes(cifar_records(LABELS, LABELS + 90))
    cifar = load_dataset(tmp_path)
    assert cifar.labels[cifar.test.labels[1]] == "kind_91"
    assert np.array_equal(cifar.test.images, IMAGES)
    assert load_dataset(tmp_path, (8, 12, 1)).test.images.shape == (40, 8, 12, 1)


def test_fashion_files_may_be_unzipped_and_damage_is_named(tmp_path):
    for file in loading.FASHION_SAMPLE.glob("t10k*"):
        shutil.copy(file, tmp_path)
        (tmp_path / file.stem.replace("t10k", "train")).write_bytes(gzip.decompress(file.read_bytes()))
    assert np.array_equal(load_dataset(tmp_path).test.images, load_dataset("fashion-mnist").test.images)
    for name in ("t10k-labels-idx1-ubyte.gz", "train-images-idx3-ubyte"):
        (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-9])
        with pytest.raises(BitfleetError, match=f"{name} is damaged"):
            load_dataset(tmp_path)


def test_bad_places_are_refused(tmp_path):
    with pytest.raises(BitfleetError, match="fashion-mnist, cifar10"):
        load_dataset("cifar-11")
    with pytest.raises(BitfleetError, match="holds no data"):
        load_dataset(tmp_path)
    (tmp_path / "batches.meta").touch()
    with pytest.raises(BitfleetError, match="pickles"):
        load_dataset(tmp_path)
    (tmp_path / "data_batch_1.bin").write_bytes(cifar_records(LABELS)[:-1])
    with pytest.raises(BitfleetError, match=r"data_batch_1\.bin is cut short"):
        load_dataset(tmp_path)


def test_labels_are_aligned_by_name():
    sample = load_dataset("fashion-mnist")
    model_labels = ("hat", *(label.upper().replace(" ", "_") for label in reversed(sample.labels)))
    assert np.array_equal(align_labels(sample, model_labels).test.labels, 10 - sample.test.labels)
    with pytest.raises(BitfleetError, match="does not know: 'T-shirt/top'"):
        align_labels(sample, CIFAR10_LABELS)


@pytest.fixture
def server(monkeypatch, tmp_path):
    """Serves a small CIFAR-10 archive on loopback, in place of the official one."""
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w:gz") as members:
        for name in (*download.CIFAR10_FILES, "../../stray"):
            member = tarfile.TarInfo(f"cifar-10-batches-bin/{name}")
            member.size = len(cifar_records(LABELS))
            members.addfile(member, io.BytesIO(cifar_records(LABELS)))

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            served.requests += 1
            self.send_response(served.status)
            self.end_headers()
            self.wfile.write(served.body)

        def log_message(self, *_):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as served:
        served.requests, served.status, served.body = 0, 200, archive.getvalue()
        url, checksum = f"http://127.0.0.1:{served.server_port}/", hashlib.sha256(served.body).hexdigest()
        monkeypatch.setattr(download, "CIFAR10_ARCHIVE", download.Archive(url, len(served.body), checksum))
        monkeypatch.setenv("BITFLEET_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=served.serve_forever, args=(0.01,), daemon=True).start()
        yield served
        served.shutdown()


def test_cifar10_is_downloaded_once_even_by_two_at_a_time(server, tmp_path):
    other = threading.Thread(target=download.fetch_cifar10)
    other.start()
    assert np.array_equal(load_dataset("cifar10").test.images, IMAGES)
    other.join()
    load_dataset("cifar10")
    assert server.requests == 1
    assert {path.name for path in tmp_path.rglob("*") if path.is_file()} <= {
        *download.CIFAR10_FILES,
        "cifar10.lock",
    }


@pytest.mark.parametrize(
    "damage", [lambda body: body[:-1], lambda body: body * 20, lambda _: b"<html>Log in"]
)
def test_a_bad_download_is_refused_and_not_kept(server, damage):
    good, server.body = server.body, damage(server.body)
    with pytest.raises(BitfleetError, match="SHA-256"):
        load_dataset("cifar10")
    server.body = good
    assert len(load_dataset("cifar10").test) == 40


@pytest.mark.parametrize("offline", [True, False])
def test_a_failed_download_says_where_to_put_the_archive(server, tmp_path, offline):
    server.status = 404
    if offline:
        server.shutdown()
        server.server_close()
    place = tmp_path / "cache" / "cifar-10-binary.tar.gz"
    with pytest.raises(BitfleetError, match="Could not download") as error:
        load_dataset("cifar10")
    assert str(place) in str(error.value)
    place.write_bytes(server.body)
    assert np.array_equal(load_dataset("cifar10").test.labels, LABELS)
