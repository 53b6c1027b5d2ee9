import random
from dataclasses import replace

import numpy as np
import pytest

from bitfleet import BitfleetError
from bitfleet.model import SearchSpace, load_supernet, random_supernet, save_supernet, supernet_file
from bitfleet.model.supernet import Pretrained

PRETRAINED = (
    Pretrained("mobilenet", b"a graph", (96, 128)),
    Pretrained("mobilenet", b"less", (96,), is_slim=True),
)


@pytest.fixture(scope="module")
def supernet():
    return random_supernet(SearchSpace.for_input((12, 16, 1), 3))


def test_round_trip(supernet, tmp_path):
    save_supernet(supernet, tmp_path / "net.bfs")
    loaded = load_supernet(tmp_path / "net.bfs")
    assert (loaded.space, loaded.labels) == (supernet.space, supernet.labels)
    for name, tensor in supernet.tensors.items():
        np.testing.assert_array_equal(loaded.tensors[name], tensor, strict=True)


def test_a_pretrained_network_is_kept_and_checksummed(supernet, tmp_path):
    path = tmp_path / "net.bfs"
    save_supernet(replace(supernet, pretrained=PRETRAINED), path)
    assert list(map(vars, load_supernet(path).pretrained)) == list(map(vars, PRETRAINED))
    path.write_bytes(path.read_bytes().replace(b"a graph", b"a grape"))
    with pytest.raises(BitfleetError, match="checksum"):
        load_supernet(path)


def test_damage_anywhere_is_refused(supernet, tmp_path):
    path, rng = tmp_path / "net.bfs", random.Random(0)
    save_supernet(supernet, path)
    whole = path.read_bytes()
    places = [*rng.sample(range(4000), 20), *rng.sample(range(len(whole)), 5)]
    flipped = [whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in places]
    for content in [b"", whole[:-1], *flipped]:
        path.write_bytes(content)
        with pytest.raises(BitfleetError, match=r"net\.bfs"):
            load_supernet(path)


def test_a_newer_format_asks_for_an_upgrade(supernet, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(supernet_file, "FORMAT_VERSION", supernet_file.FORMAT_VERSION + 1)
        save_supernet(replace(supernet, pretrained=PRETRAINED), tmp_path / "net.bfs")
    with pytest.raises(BitfleetError, match="newer bitfleet"):
        load_supernet(tmp_path / "net.bfs")


def test_an_unknown_name_lists_the_bundled_ones():
    with pytest.raises(BitfleetError, match="cifar10, fashion-mnist"):
        load_supernet("fashion")
