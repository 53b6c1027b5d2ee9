import json
import sys

import numpy as np
import pytest
import torch
from PIL import Image

from bitfleet import Runtime
from bitfleet.cli.app import main
from bitfleet.data import load_dataset, own_data
from bitfleet.model import load_supernet
from bitfleet.search.images import source_dataset
from bitfleet.training import training

TINY_NETWORK = "test_efficientnet"


@pytest.fixture
def bitfleet(tmp_path, monkeypatch, capsys):
    """Runs a command beside a folder of red and blue photos, and gives its exit code and output."""
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    for name, tint in {"blue": (0, 0, 130), "red": (130, 0, 0)}.items():
        (tmp_path / "photos" / name).mkdir(parents=True)
        for index in range(24):
            pixels = (rng.integers(0, 120, (6, 6, 3)) + tint).astype(np.uint8)
            Image.fromarray(pixels).resize((72, 72)).save(f"photos/{name}/{index}.png")

    def run(command):
        monkeypatch.setattr(sys, "argv", ["bitfleet", *command.split()])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, "".join(capsys.readouterr())

    return run


@pytest.fixture
def local_network(tmp_path):
    """A folder as the hub serves it, with untrained weights."""
    timm = pytest.importorskip("timm")
    from safetensors.torch import save_file

    torch.manual_seed(0)
    network, folder = timm.create_model(TINY_NETWORK), tmp_path / "network"
    folder.mkdir()
    for module in network.modules():
        module.momentum = 1.0
    network(torch.randn(16, 3, 4, 4).repeat_interleave(16, 2).repeat_interleave(16, 3))  # real statistics
    save_file(network.state_dict(), folder / "model.safetensors")
    config = {"architecture": TINY_NETWORK, "num_classes": 1000, "pretrained_cfg": network.pretrained_cfg}
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def test_it_tells_what_it_found_and_how_it_did_on_other_photos(bitfleet, tmp_path):
    code, text = bitfleet("train --data photos --size 8 --epochs 2 --out net.bfs")
    assert code == 0
    held_out = len(load_dataset("photos").held_out)
    assert text.index("red") < text.index("Wrote") < text.index(f"on {held_out} held-out images")
    assert "baseline" in text and "recall" in text
    metadata = load_supernet("net.bfs").metadata
    assert (own_data(metadata), metadata["training"]["augmentation"]) == (str(tmp_path / "photos"), "camera")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["net.bfs", "photos"]
    assert bitfleet("train --data photos --size 8 --epochs 2 --out net.bfs")[0] == 2


def test_ctrl_c_saves_the_work_and_says_so(bitfleet, monkeypatch):
    command, shares = "train --data photos --size 8 --epochs 4 --out net.bfs", []

    def interrupt_the_third_step(progress):
        shares.append(progress)
        if len(shares) == 3:
            raise KeyboardInterrupt
        return 1

    monkeypatch.setattr(training, "rate_share", interrupt_the_third_step)
    code, text = bitfleet(command)
    assert code == 130 and "saved in net.bfs.checkpoint" in text
    assert bitfleet(command)[0] == 0
    assert shares == [0, 0.25, 0.5, 0.5, 0.75]


def test_a_pretrained_network_reaches_a_board_and_a_microcontroller(bitfleet, local_network):
    options = f"--pretrained {local_network} --pretrained-size 64 --size 8 --epochs 25 --augment shift"
    code, text = bitfleet(f"train --data photos {options} --out net.bfs")
    assert code == 0 and "largest ordinary network" in text
    supernet = load_supernet("net.bfs")
    assert [network.sizes for network in supernet.pretrained] == [(32, 64)]
    assert supernet.metadata["training"]["teacher"]["name"] == TINY_NETWORK

    search = f"search --supernet net.bfs --out model.bfm --architecture {TINY_NETWORK}"
    assert bitfleet(f"{search}-float@64 --device stm32h747")[0] == 2
    assert bitfleet(f"{search}@64 --device stm32h747")[0] == 0
    runtime = Runtime("model.bfm")
    test = load_dataset("photos", runtime.input_shape).test
    assert (runtime.predict(test.images).argmax(1) == test.labels).all()


def add_photos(folder, tint, count, seed=1):
    folder.mkdir(parents=True)
    for index, pixels in enumerate(np.random.default_rng(seed).integers(0, 120, (count, 6, 6, 3)) + tint):
        Image.fromarray(pixels.astype(np.uint8)).resize((72, 72)).save(folder / f"{index}.png")


def test_going_on_keeps_both_families_and_all_classes_and_adds_new_ones(bitfleet, local_network, tmp_path):
    options = "--epochs 1 --augment shift"
    first = f"--pretrained {local_network} --pretrained-size 64 --size 8 --fit crop"
    assert bitfleet(f"train --data photos {first} {options} --out net.bfs")[0] == 0
    add_photos(tmp_path / "more + new/Red", (130, 0, 0), 2)
    add_photos(tmp_path / "more + new/amber", (130, 100, 0), 12, seed=2)
    corrected = load_dataset("photos").files["test"][0]
    (tmp_path / "more + new/amber/was wrong.png").write_bytes((tmp_path / "photos" / corrected).read_bytes())
    (tmp_path / "more").symlink_to("more + new")
    assert bitfleet(f"train --data more --from net.bfs {options} --out next.bfs")[0] == 0

    after = load_supernet("next.bfs")
    assert (after.labels, after.fit, len(after.pretrained)) == (("blue", "red", "amber"), "crop", 1)
    assert str(tmp_path) not in str(after.metadata)
    earlier, both = load_dataset("photos"), source_dataset(after)
    parts = both.train, both.held_out, both.test
    assert np.bincount(np.concatenate([part.labels for part in parts])).sum() == 48 + 2 + 12
    assert sum(both.train.labels == 1) == sum(earlier.train.labels == 1) + 2
    for part in parts:
        assert (part.images[part.labels == 0][..., 2].mean((1, 2)) > 130).all()

    add_photos(tmp_path / "one/blue", (0, 0, 130), 1, seed=3)
    assert len(load_dataset("photos + one").train) == len(earlier.train) + 1

    (tmp_path / "photos").rename("moved")
    command = f"train --data more --from net.bfs {options} --out other.bfs"
    code, text = bitfleet(command)
    assert code == 2 and "'blue'" in text and "--forget" in text
    assert bitfleet(command.replace("--data", "--data moved --data"))[0] == 0


def test_a_bundled_start_or_forget_takes_the_weights_alone(bitfleet, tmp_path):
    assert bitfleet("train --data photos --from fashion-mnist --epochs 1 --out net.bfs")[0] == 0
    assert (load_supernet("net.bfs").labels, load_supernet("net.bfs").fit) == (("blue", "red"), "whole")
    (tmp_path / "photos/red").rename("photos/pink")
    assert bitfleet("train --data photos --from net.bfs --forget --epochs 1 --out next.bfs")[0] == 0
    assert load_supernet("next.bfs").labels == ("blue", "pink")


def test_a_network_that_cannot_be_had_is_explained(bitfleet, monkeypatch):
    timm = pytest.importorskip("timm")
    command = "train --data photos --out net.bfs --pretrained"
    assert "did you mean 'mobilenetv4'" in bitfleet(f"{command} mobilnetv4")[1]

    def offline(*arguments, **options):
        raise ConnectionError("no route to host")

    monkeypatch.setattr(timm, "create_model", offline)
    code, text = bitfleet(f"{command} mobilenetv4")
    assert code == 2 and "--pretrained FOLDER" in text


def test_search_trains_its_winner_alone(bitfleet):
    assert bitfleet("train --data photos --size 8 --epochs 1 --out net.bfs")[0] == 0
    search = "search --supernet net.bfs --device stm32h747 --architecture smallest --out model.bfm"
    code, text = bitfleet(f"{search} --train-minutes 0.002")
    assert code == 0 and "own training" in text
    assert Runtime("model.bfm").labels == ("blue", "red")
    assert bitfleet(f"{search} --train-minutes 0")[0] == 2
