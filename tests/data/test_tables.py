"""A label table is used, or refused by name. Photo n has the grey level n, and the odd ones are dogs."""

import json

import numpy as np
import pytest
from PIL import Image

from bitfleet.data import load_dataset, load_recording
from bitfleet.errors import BitfleetError

NAMES, NUMBERS = ("cat", "dog"), range(12)


@pytest.fixture
def folder(tmp_path):
    """Folders that are rooms, not classes."""
    for n in NUMBERS:
        (tmp_path / room(n)).mkdir(exist_ok=True)
        Image.new("L", (6, 6), n).save(tmp_path / room(n) / f"{n}.png")
    return tmp_path


def room(n):
    return ("hall", "back yard")[n // 6]


def write(path, heading, row):
    fields = ({"n": n, "task": (n + 1) % 12, "room": room(n), "label": NAMES[n % 2]} for n in NUMBERS)
    path.write_text("\n".join([heading, *(row.format(**each) for each in fields)]))


def labels_by_level(folder):
    dataset = load_dataset(folder, (4, 4, 1))
    parts = dataset.train, dataset.held_out, dataset.test
    pairs = (pair for part in parts for pair in zip(part.images, part.labels, strict=True))
    return {int(image.max()): dataset.labels[label] for image, label in pairs}


RIGHT = {n: NAMES[n % 2] for n in NUMBERS}


@pytest.mark.parametrize(
    "place",
    [
        "/data/local-files/?d=work%5C{room}%5C{n}.png",
        "https://host/o/shots%2F{n}.png?alt=media&token=a.b",
        "s3://bucket/{room}/{n}.png#latest",
        "file:///C:/Users/me/{room}/{n}.png",
        "\\\\nas\\share\\{room}\\{n}.png",
        "~/shots/{n}.png",
        "{room}/{n}.jpeg",
        "{{'bytes': None; 'path': '{n}.png'}}",
        '"=HYPERLINK(""D:/{n}.png"")"',
    ],
)
def test_a_photos_place_as_tools_write_it_and_never_the_task_number(folder, place):
    write(folder / "labels.csv", "id,choice,image", "{task},{label}," + place)
    assert labels_by_level(folder) == RIGHT


@pytest.mark.parametrize(
    ("name", "heading", "row"),
    [
        ("project.csv", "id,choice,image", "{task},{label},elsewhere/shot{n}.jpg"),
        ("project.csv", "id,choice,image", "{task},{label},a{n}f"),
        ("project.csv", ",uid,label", "{task},a{n}f,{label}"),
        ("project.csv", "uid,label", "a{n}f,{task}\nb{n}f,{task}"),
        ("project.csv", "file,kind,inspector", "{n}.png,{label},{room}"),
        ("project.csv", "file,label", "{n}.png,{label}"),
        ("ground truth.txt", "", "{n}.png {label}"),
        ("Labels.xlsx", "PK", ""),
        ("metadata.parquet", "PAR1", ""),
    ],
)
def test_no_table_is_dropped_or_guessed_at(folder, name, heading, row):
    write(folder / name, heading, row)
    with pytest.raises(BitfleetError, match=name):
        load_dataset(folder)


def test_label_studios_json(folder):
    tasks = [
        {
            "id": (n + 1) % 12,
            "annotations": [{"result": [{"value": {"choices": [NAMES[n % 2]]}}]}],
            "data": {"image": f"/data/upload/1/0badf00d-{n}.png"},
        }
        for n in NUMBERS
    ]
    for path in list(folder.rglob("*.png")):
        path.rename(folder / path.name)
    (folder / "project-1-at-noon.json").write_text(json.dumps(tasks))
    assert labels_by_level(folder) == RIGHT


def test_lists_of_classes_and_earlier_answers_are_no_tables(folder):
    (folder / "labels.txt").write_text("0 hall\n1 back yard\n")
    (folder / "names.csv").write_text("id,label\n0,hall\n1,back yard\n")
    write(folder / "answers.csv", "file,label,confidence,recognised", "{n}.png,{label},0.9,true")
    assert labels_by_level(folder) == {n: room(n) for n in NUMBERS}


@pytest.mark.parametrize("none", ["-1", "-1.0", "\u22121"])
def test_minus_one_is_no_label(folder, none):
    def table(*labels):
        (folder / "labels.csv").write_text("\n".join(f"{n}.png,{labels[n % 3]}" for n in NUMBERS), "utf-8")

    table(0, 1, none)
    assert labels_by_level(folder) == {n: str(n % 3) for n in NUMBERS if n % 3 < 2}
    table(1, 1, none)
    with pytest.raises(BitfleetError, match="-1 means none"):
        load_dataset(folder)


def test_a_recording_uses_a_table_of_any_name(folder):
    write(folder / "shift 2.csv", "file,label", "{n}.png,{label}")
    recording = load_recording(folder, (4, 4, 1), NAMES)
    assert np.array_equal(recording.images[:, 0, 0, 0] % 2, recording.labels)
    with pytest.raises(BitfleetError, match=r"shift 2\.csv"):
        load_recording(folder, (4, 4, 1), [*NAMES, "hall", "back yard"])


@pytest.mark.parametrize(
    ("images", "name", "content", "format"),
    [
        ("{part}/images", "train/labels/0.txt", "1 0.5 0.5 0.25 0.125\r\n0 0.1 0.2 0.1 0.1\n", "YOLO"),
        ("images/{part}", "labels/train/0.txt", "1 0.5 0.5 0.25 0.125", "YOLO"),
        ("{part}2017", "annotations/train.json", '{"annotations": [{"bbox": [1, 2, 3, 4]}]}', "COCO"),
        ("JPEGImages", "Annotations/0.xml", "<annotation><object><bndbox>", "Pascal VOC"),
        ("{part}", "train/_annotations.csv", "filename,class,xmin\n0.png,cat,1\n0.png,dog,2", "detection"),
        (None, "data/0000.parquet", "PAR1", "Parquet"),
    ],
)
def test_other_exports_are_refused_by_name(tmp_path, images, name, content, format):
    for n in NUMBERS if images else ():
        (place := tmp_path / images.format(part=("train", "val")[n % 2])).mkdir(parents=True, exist_ok=True)
        Image.new("L", (6, 6), n).save(place / f"{n}.png")
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / name).write_text(content)
    with pytest.raises(BitfleetError, match=format):
        load_dataset(tmp_path)
