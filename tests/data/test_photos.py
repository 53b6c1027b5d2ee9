import os
import shutil
import struct
import tracemalloc
import unicodedata
import zlib

import numpy as np
import pytest
from PIL import Image, ImageOps

from bitfleet.data import (
    UNLABELLED,
    describe_dataset,
    list_images,
    load_dataset,
    load_datasets,
    load_image,
    load_recording,
    photo_cache,
)
from bitfleet.data.decoding import pictures
from bitfleet.data.decoding.stills import MAX_IMAGE_BYTES
from bitfleet.errors import BitfleetError

SHAPE = (8, 8, 3)


def save(path, level):
    """A photo that can be recognised later by its grey level."""
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("L", (12, 9), level).save(path)


def make_classes(folder, **levels_of):
    for name, levels in levels_of.items():
        for level in levels:
            save(folder / name / f"{level}.png", level)


def levels(split):
    return split.images[:, 0, 0, 0].tolist()


def parts(dataset):
    return [set(levels(split)) for split in (dataset.train, dataset.held_out, dataset.test)]


@pytest.fixture
def scene():
    rows, columns = np.mgrid[:48, :64]
    return Image.fromarray(np.stack([rows * 5, columns * 4, 255 - rows - columns], -1).astype(np.uint8))


def rotated_with_exif(image, path):
    exif = Image.Exif()
    exif[0x0112] = 6
    image.transpose(Image.Transpose.ROTATE_90).save(path, exif=exif)


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("plain.JPG", lambda image, path: image.save(path)),
        ("plain.webp", lambda image, path: image.save(path, quality=95)),
        ("really-png.jpg", lambda image, path: image.save(path, "PNG")),
        ("cmyk.jpeg", lambda image, path: image.convert("CMYK").save(path)),
        ("palette.png", lambda image, path: image.quantize().save(path)),
        ("opaque.png", lambda image, path: image.convert("RGBA").save(path)),
        ("large.jpg", lambda image, path: image.resize((1600, 1200)).save(path)),
        ("rotated.jpg", rotated_with_exif),
        ("rotated.png", rotated_with_exif),
        ("rotated.tiff", rotated_with_exif),
    ],
)
def test_a_photo_loads_the_same_however_it_was_saved(tmp_path, scene, name, write):
    write(scene, tmp_path / name)
    expected = np.asarray(scene.resize((8, 8), Image.Resampling.BILINEAR, box=(8, 0, 56, 48)), int)
    assert np.abs(load_image(tmp_path / name, SHAPE) - expected).mean() < 1.5


@pytest.mark.parametrize("orientation", range(10))
def test_every_orientation_is_turned_as_pillow_does(tmp_path, scene, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    scene.crop((0, 0, 8, 8)).save(tmp_path / "photo.png", exif=exif)
    upright = ImageOps.exif_transpose(Image.open(tmp_path / "photo.png"))
    assert np.array_equal(load_image(tmp_path / "photo.png", SHAPE), upright)


@pytest.mark.parametrize(("side", "levels"), [(32, 1), (224, 4)])
def test_fast_jpeg_decoding_stays_close_even_on_hard_edges(tmp_path, side, levels):
    blocks = Image.fromarray(np.random.default_rng(0).integers(0, 256, (60, 80, 3), np.uint8))
    blocks.resize((2003, 1501), Image.Resampling.NEAREST).save(tmp_path / "photo.jpg")
    plain = ImageOps.fit(Image.open(tmp_path / "photo.jpg"), (side, side), Image.Resampling.BILINEAR)
    assert (
        np.abs(load_image(tmp_path / "photo.jpg", (side, side, 3)) - np.asarray(plain, int)).mean() < levels
    )


@pytest.mark.parametrize("suffix", ["png", "tiff", "pgm"])
def test_16_bits_are_scaled_not_clipped(tmp_path, suffix):
    ramp = np.arange(0, 256, 4).reshape(8, 8)
    Image.fromarray((ramp * 257).astype(np.uint16)).save(tmp_path / f"deep.{suffix}")
    assert np.array_equal(load_image(tmp_path / f"deep.{suffix}", SHAPE), np.dstack([ramp] * 3))


@pytest.mark.parametrize(("mode", "colour", "expected"), [("RGBA", (9, 0, 0, 0), 255), ("LA", (0, 128), 127)])
def test_transparency_shows_white(tmp_path, mode, colour, expected):
    Image.new(mode, (5, 5), colour).save(tmp_path / "cut-out.png")
    assert (load_image(tmp_path / "cut-out.png", (8, 8, 1)) == expected).all()


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "gif", "tiff", "bmp"])
def test_any_damage_gives_an_image_or_names_the_file(tmp_path, scene, suffix):
    path, rng = tmp_path / f"photo.{suffix}", np.random.default_rng(0)
    scene.save(path)
    good = path.read_bytes()
    for content in (b"", good[: len(good) // 2]):
        path.write_bytes(content)
        with pytest.raises(BitfleetError, match=path.name):
            load_image(path, SHAPE)
    for _ in range(40):
        content = bytearray(good)
        content[rng.integers(min(150, len(good)))] ^= 1 << int(rng.integers(8))
        path.write_bytes(content)
        try:
            assert load_image(path, SHAPE).shape == SHAPE
        except BitfleetError as error:
            assert path.name in str(error)


@pytest.mark.parametrize("side", [12_000, 60_000])
def test_limits_are_checked_before_decoding(tmp_path, side):
    path = tmp_path / "huge.png"
    save(path, 0)
    header = b"IHDR" + struct.pack(">II", side, side) + path.read_bytes()[24:29]
    path.write_bytes(
        path.read_bytes()[:12] + header + struct.pack(">I", zlib.crc32(header)) + path.read_bytes()[33:]
    )
    with pytest.raises(BitfleetError, match="128 million pixels"):
        load_image(path, SHAPE)
    os.truncate(path, MAX_IMAGE_BYTES + 1)
    with pytest.raises(BitfleetError, match="256 MiB"):
        load_image(path, SHAPE)


def test_listing_is_natural_and_skips_strays_and_loops(tmp_path):
    wanted = ["day2/frame9.png", "day2/Frame10.PNG", "day10/frame1.jpeg"]
    for name in (*wanted, "day2/._frame9.png", "__MACOSX/a.png", ".thumbnails/a.png"):
        save(tmp_path / name, 0)
    for name in (".DS_Store", "Thumbs.db", "notes.txt"):
        (tmp_path / "day2" / name).touch()
    (tmp_path / "day2" / "up").symlink_to(tmp_path)
    assert list_images(tmp_path) == [tmp_path / name for name in wanted]


def test_uneven_classes_are_in_every_part_with_the_right_labels(tmp_path):
    accented = unicodedata.normalize("NFD", "café")
    make_classes(tmp_path, **{accented: range(3), "train": range(10, 110), "empty": ()})
    (tmp_path / ".DS_Store").touch()
    dataset = load_dataset(tmp_path, SHAPE)
    assert dataset.labels == ("café", "train")
    assert sorted(level for part in parts(dataset) for level in part) == [*range(3), *range(10, 110)]
    for split in (dataset.train, dataset.held_out, dataset.test):
        assert split.labels.tolist() == [int(level >= 10) for level in levels(split)]
        assert set(split.labels) == {0, 1}
    assert 70 < len(dataset.train) < 92


def test_renaming_and_copying_move_no_photo_and_adding_moves_few(tmp_path):
    make_classes(tmp_path, cat=range(60))
    before = parts(load_dataset(tmp_path, SHAPE))
    for path in list_images(tmp_path):
        shutil.copy(path, path.with_name(f"copy of {path.name}"))
        path.rename(path.with_name(f"holiday {path.name}"))
    assert parts(load_dataset(tmp_path, SHAPE)) == before
    make_classes(tmp_path, cat=range(60, 90))
    after = parts(load_dataset(tmp_path, SHAPE))
    assert after[0] >= before[0] and len(after[0] & set(range(60)) - before[0]) <= 2


@pytest.mark.parametrize("other", ["Test", "val"])
def test_a_given_split_is_kept_and_never_trained_on(tmp_path, other):
    make_classes(tmp_path / "train", cat=range(10), dog=range(10, 20))
    make_classes(tmp_path / other, Dog=[19, 50])
    dataset = load_dataset(tmp_path, SHAPE)
    train, held_out, test = parts(dataset)
    assert (test, dataset.test.labels.tolist()) == ({19, 50}, [1, 1])
    assert sorted([*train, *held_out]) == list(range(19))


def test_three_given_parts(tmp_path):
    for part, level in (("train", 1), ("valid", 2), ("test", 3)):
        make_classes(tmp_path / part, cat=[level])
    assert parts(load_dataset(tmp_path, SHAPE)) == [{1}, {2}, {3}]


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        ("train/loose.png", "outside any class folder: 'loose.png'"),
        ("loose.png", "outside any class folder: 'loose.png'"),
        ("train/dog/only.png", "fewer of 'dog'"),
        ("test/bird/a.png", "no training photos of 'bird'"),
        ("extra/cat/a.png", "extra holds photos"),
    ],
)
def test_unclear_layouts_are_refused(tmp_path, extra, message):
    make_classes(tmp_path / "train", cat=range(5))
    save(tmp_path / extra, 99)
    with pytest.raises(BitfleetError, match=message):
        load_dataset(tmp_path, SHAPE)


@pytest.fixture
def decoded(monkeypatch):
    names = []
    monkeypatch.setattr(
        photo_cache, "pictures", lambda path, *rest: names.append(path.name) or pictures(path, *rest)
    )
    return names


def test_the_cache_notices_changes_and_decodes_only_those(tmp_path, decoded):
    for level in range(6):
        save(tmp_path / "cat" / f"{level}.bmp", level)
    first = load_dataset(tmp_path, SHAPE)
    decoded.clear()
    assert parts(load_dataset(tmp_path, SHAPE)) == parts(first)
    edited = tmp_path / "cat" / "0.bmp"
    status = edited.stat()
    save(edited, 200)  # the same size, and then the same time
    os.utime(edited, ns=(status.st_atime_ns, status.st_mtime_ns))
    (tmp_path / "cat" / "1.bmp").unlink()
    assert set.union(*parts(load_dataset(tmp_path, SHAPE))) == {200, 2, 3, 4, 5}
    assert decoded == ["0.bmp"]
    assert set.union(*parts(first)) == set(range(6))  # a run in progress keeps its data


def test_several_sizes_take_one_decoding_and_equal_each_alone(tmp_path, scene, decoded):
    (tmp_path / "cat").mkdir()
    for turn in range(4):
        scene.rotate(40 * turn).save(tmp_path / f"cat/{turn}.jpg")
    shapes = [(32, 32, 3), (96, 96, 3), (224, 160, 1)]
    datasets = load_datasets(tmp_path, shapes)
    assert parts(load_dataset(tmp_path, shapes[1])) == parts(datasets[1])
    assert len(decoded) == 4
    alone = [[load_image(path, shape) for shape in shapes] for path in list_images(tmp_path)]
    together = [dataset.test.images[0] for dataset in datasets]
    assert sum(all(map(np.array_equal, together, each)) for each in alone) == 1


@pytest.mark.parametrize("file", ["8x8x3-crop.u8", "index.json"])
def test_a_damaged_cache_is_rebuilt(tmp_path, cache, file):
    make_classes(tmp_path, cat=range(5))
    expected = parts(load_dataset(tmp_path, SHAPE))
    (path,) = cache.rglob(file)
    path.write_bytes(b"\xff" + path.read_bytes()[1:])
    assert parts(load_dataset(tmp_path, SHAPE)) == expected


def test_all_damaged_photos_are_named_and_the_work_is_kept(tmp_path, decoded):
    make_classes(tmp_path, cat=range(5))
    bad = [tmp_path / "cat" / "broken.jpg", tmp_path / "cat" / "IMG_1.HEIC"]
    for path in bad:
        path.write_text(path.name)
    with pytest.raises(BitfleetError) as error:
        load_dataset(tmp_path, SHAPE)
    for path in bad:
        assert str(path) in str(error.value)
        path.unlink()
    decoded.clear()
    assert (set.union(*parts(load_dataset(tmp_path, SHAPE))), decoded) == (set(range(5)), [])


def test_pixels_stay_on_disk(tmp_path):
    make_classes(tmp_path, cat=range(3))
    load_dataset(tmp_path, SHAPE)  # so that imports are not counted
    make_classes(tmp_path, cat=range(100))
    tracemalloc.start()
    dataset = load_dataset(tmp_path, (512, 512, 3))  # large, as Python's own tables can grow by 15 MB
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert isinstance(dataset.train.images, np.memmap)
    assert peak < dataset.train.images.nbytes / 5


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["f1.png", "f2.png", "f10.png"], [UNLABELLED] * 3),
        (["day1/f5.png", "day2/f1.png", "day10/f1.png"], [UNLABELLED] * 3),
        (["Dog/f1.png", "cat/f2.png", "Dog/f10.png", "f11.png"], [1, 0, 1, UNLABELLED]),
    ],
)
def test_recordings_come_in_natural_order(tmp_path, names, expected):
    for level, name in enumerate(names):
        save(tmp_path / name, level)
    recording = load_recording(tmp_path, SHAPE, ["cat", "dog"])
    assert (levels(recording), recording.labels.tolist()) == (list(range(len(names))), expected)


@pytest.fixture
def recording(tmp_path):
    for number in (1, 2, 10):
        save(tmp_path / f"f{number}.png", number)

    def load(table):
        (tmp_path / "Labels.csv").write_bytes(table if isinstance(table, bytes) else table.encode())
        return load_recording(tmp_path, SHAPE, ["café", "dog"]).labels.tolist()

    return load


@pytest.mark.parametrize(
    "table",
    [
        "f10.png,café\nf1.png,dog",
        "\ufefffile;label\r\n\r\n./F1.PNG; Dog \r\nf2.png;\r\n;\r\nf10.png;cafe\u0301\r\n",
        'Camera 3, door, morning, raw, unchecked\nfile\tlabel\n"f1.png"\t"dog"\nf10.png\tcafé\n',
        "label,time,file\ndog,0.1,f1.png\ncafé,0.3,f10.png\n",
        ",file,class\n0,f1.png,dog\n1,f10.png,café\n",
    ],
)
def test_labels_as_people_save_them(recording, table):
    assert recording(table) == [1, UNLABELLED, 0]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("f1.png,dog\nf3.png,dog", "line 2: there is no frame 'f3.png'"),
        ("f7,dog\nf2.png,dog", "line 1: there is no frame 'f7'"),
        ("f1.png,dog\nf1.png,café", "line 2: 'f1.png' has two labels"),
        ("f1.png,dgo", "does not know: 'dgo'"),
        ("file,door\nf1.png,0.1", "line 1: no column is headed label"),
        ("file,label", "names no frame"),
        ("f1.png,café".encode("cp1252"), "UTF-8"),
    ],
)
def test_mistakes_in_labels_are_named(recording, table, message):
    with pytest.raises(BitfleetError, match=message):
        recording(table)


def test_a_class_with_too_few_photos_to_judge_is_named(tmp_path):
    make_classes(tmp_path, cat=range(70), dog=range(70, 80))
    assert describe_dataset(load_dataset(tmp_path, SHAPE))[-1].startswith("Too few photos to judge 'dog':")
