import ast
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import bitfleet
from bitfleet.data import FrameSource, load_dataset, load_image, load_recording
from bitfleet.data.images import fit_images
from bitfleet.errors import BitfleetError
from bitfleet.model import SearchSpace, random_model

SHAPE = (16, 16, 3)


def oblong(seed):
    """Dark noise, with a white mark at the left edge that a centre crop loses."""
    pixels = np.random.default_rng(seed).integers(0, 60, (40, 120, 3), np.uint8)
    pixels[:, :15] = 255
    return pixels


@pytest.fixture
def photos(tmp_path):
    for number in range(12):
        folder = tmp_path / "photos" / "ab"[number % 2]
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray(oblong(number)).save(folder / f"{number}.png")
    return tmp_path / "photos"


def test_every_reader_follows_the_fit_and_one_cache_holds_both(photos):
    for fit in ("whole", "crop", "whole"):
        readers = [
            load_image(photos / "a/0.png", SHAPE, fit=fit),
            fit_images(oblong(0)[None], SHAPE, fit)[0],
            next(iter(FrameSource(photos, SHAPE, fit=fit))).image,
            load_recording(photos, SHAPE, "ab", fit=fit).images[0],
        ]
        assert all(np.array_equal(image, readers[0]) for image in readers)
        dataset = load_dataset(photos, SHAPE, fit=fit)
        assert dataset.fit == fit
        for image in (readers[0], *dataset.train.images):
            assert (image[:, 0].min() == 255) == (fit == "whole")


@pytest.mark.parametrize("fit", ["whole", "crop"])
def test_a_runtimes_shape_brings_its_fit(photos, fit):
    model = replace(random_model(SearchSpace.for_input(SHAPE, 2).smallest()), fit=fit)
    shape, expected = (
        bitfleet.Runtime(model, "source").input_shape,
        load_image(photos / "a/0.png", SHAPE, fit=fit),
    )
    assert shape == SHAPE and load_dataset(photos, shape).fit == fit
    assert np.array_equal(load_image(photos / "a/0.png", shape), expected)
    assert np.array_equal(next(iter(FrameSource(photos, shape))).image, expected)
    assert np.array_equal(load_recording(photos, shape, "ab").images[0], expected)
    assert np.array_equal(fit_images(np.array(Image.open(photos / "a/0.png"))[None], shape)[0], expected)


def test_the_split_does_not_depend_on_the_fit(photos):
    assert load_dataset(photos, SHAPE, fit="whole").files == load_dataset(photos, SHAPE, fit="crop").files


def test_an_unknown_fit_is_refused(photos):
    with pytest.raises(BitfleetError, match="whole"):
        load_dataset(photos, SHAPE, fit="letterbox")


def test_no_part_of_bitfleet_leaves_the_fit_to_its_default():
    """The default is for programs older than the choice, and is wrong for a new model."""
    readers = {"load_image", "load_dataset", "load_datasets", "load_recording", "FrameSource", "fit_images"}
    forgetful = [
        f"{path.name}:{call.lineno}"
        for path in Path(bitfleet.__file__).parent.rglob("*.py")
        if any(f"{name}(" in (text := path.read_text("utf-8")) for name in readers)
        for call in ast.walk(ast.parse(text))
        if isinstance(call, ast.Call) and getattr(call.func, "id", "") in readers
        if not any(keyword.arg == "fit" for keyword in call.keywords)
        if len(call.args) > 1 and (call.func.id, len(call.args)) != ("fit_images", 3)
    ]
    assert not forgetful
