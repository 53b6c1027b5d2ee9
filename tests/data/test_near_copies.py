import numpy as np
import pytest
from PIL import Image
from scipy.ndimage import gaussian_filter

from bitfleet.data import load_dataset, load_image
from bitfleet.data.photo_sets.near_copies import THUMBNAIL, grouped, near_copies
from bitfleet.data.photo_sets.splitting import share_out

SHAPE = (16, 16, 1)


def tile(rng):
    """All tiles have the same outline and lighting, and differ in their grain."""
    pixels = (
        110 + 40 * np.cos(np.linspace(-1.5, 1.5, 64)) + 70 * gaussian_filter(rng.normal(size=(64, 64)), 1.5)
    )
    pixels[:, :6] *= 0.4
    return pixels


def shoot(folder, tiles, exposures, rng):
    """Saves each tile in several exposures, a little shifted. Gives each photo's tile, by its pixels."""
    folder.mkdir(parents=True, exist_ok=True)
    tile_of = {}
    for number, pixels in enumerate(tiles):
        for shot, gain in enumerate(exposures):
            top, left = rng.integers(0, 4, 2)
            photo = pixels[top : top + 60, left : left + 60] * gain + rng.normal(0, 2, (60, 60))
            Image.fromarray(photo.clip(0, 255).astype(np.uint8)).save(path := folder / f"{shot}-{number}.jpg")
            tile_of[load_image(path, SHAPE).tobytes()] = folder.name, number
    return tile_of


def test_exposures_of_one_tile_stay_in_one_part(tmp_path):
    rng, tile_of = np.random.default_rng(0), {}
    for name, count in (("good", 20), ("cracked", 4)):
        tile_of |= shoot(tmp_path / name, [tile(rng) for _ in range(count)], (0.3, 0.6, 1, 1.4), rng)
    dataset = load_dataset(tmp_path, SHAPE)
    parts = dataset.train, dataset.held_out, dataset.test
    assert sum(len({tile_of[image.tobytes()] for image in part.images}) for part in parts) == 24
    assert all(set(part.labels) == {0, 1} for part in parts)
    assert dataset.notes == ("96 photos are near copies, in 24 groups that each stay in one part.",)


def test_a_given_split_is_checked(tmp_path):
    rng = np.random.default_rng(1)
    tiles = [tile(rng) for _ in range(16)]
    shoot(tmp_path / "train/good", tiles[:8], [1], rng)
    shoot(tmp_path / "train/cracked", tiles[8:13], [1], rng)
    shoot(tmp_path / "test/good", [tiles[14], tiles[2], tiles[5][:, ::-1], tiles[15]], [0.5], rng)
    (note,) = load_dataset(tmp_path, SHAPE).notes
    assert note.startswith("2 of 4 test photos look like near copies of training photos")


def test_a_class_of_one_scene_is_split_all_the_same_and_says_so(tmp_path):
    rng = np.random.default_rng(2)
    shoot(tmp_path / "good", [tile(rng)], [1] * 30, rng)
    shoot(tmp_path / "cracked", [tile(rng) for _ in range(5)], [1], rng)
    dataset = load_dataset(tmp_path, SHAPE)
    assert set(dataset.test.labels) == {0, 1}
    assert "'good' show too few scenes" in dataset.notes[0]


@pytest.mark.parametrize("kind", ["look-alikes", "one backdrop"])
def test_different_objects_are_not_chained_together(kind):
    clothes = load_dataset(
        "fashion-mnist", THUMBNAIL if kind == "look-alikes" else (16, 16, 1), most=600
    ).held_out
    images = clothes.images
    if kind == "one backdrop":
        images = np.tile(
            tile(np.random.default_rng(0))[:48, :48, None].astype(np.uint8), (len(images), 1, 1, 1)
        )
        images[:, 16:32, 16:32] = clothes.images
    classes = [[str(row) for row in np.flatnonzero(clothes.labels == label)] for label in (1, 2, 4)]
    pairs = near_copies(classes, lambda rows: images[list(map(int, rows))])
    assert max(len(group) for digests in classes for group in grouped(digests, pairs)) <= 20


def test_a_group_of_most_of_a_class_is_trained_on_and_the_others_make_up_the_share():
    digests = [f"{value:016x}" for value in np.random.default_rng(0).integers(0, 2**64, 1000, np.uint64)]
    part_of, _ = share_out([digests[:600], *([digest] for digest in digests[600:])], ["held_out", "test"])
    assert part_of.keys().isdisjoint(digests[:600])
    assert list(part_of.values()).count("test") == pytest.approx(100, abs=25)


@pytest.mark.parametrize("sizes", [[1] * 85, [113, 1, 1], [60, 53, 1, 1], [20] * 5 + [1] * 15, [3] * 30])
def test_every_class_gets_its_share_whatever_the_hashes(sizes):
    for seed in range(50):
        rng = np.random.default_rng(seed)
        groups = [[rng.bytes(12).hex() for _ in range(size)] for size in sizes]
        part_of, is_broken = share_out(groups, ["held_out", "test"])
        for part in ("held_out", "test"):
            assert 0.07 <= list(part_of.values()).count(part) / sum(sizes) <= 0.25
        assert is_broken == (max(sizes) > 50)
        assert is_broken or all(len({part_of.get(digest) for digest in group}) == 1 for group in groups)
