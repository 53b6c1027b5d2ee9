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


def test_a_pretrained_network_reaches_a_board_and_never_a_microcontroller(bitfleet, local_network):
    options = f"--pretrained {local_network} --pretrained-size 64 --size 8 --epochs 25 --augment shift"
    code, text = bitfleet(f"train --data photos {options} --out net.bfs")
    assert code == 0 and "largest ordinary network" in text
    supernet = load_supernet("net.bfs")
    assert supernet.pretrained.sizes == (32, 64)
    assert supernet.metadata["training"]["teacher"]["name"] == TINY_NETWORK

    search = f"search --supernet net.bfs --architecture {TINY_NETWORK}@64 --out model.bfm --device"
    assert bitfleet(f"{search} stm32h747")[0] == 2
    assert bitfleet(f"{search} raspberry-pi-5")[0] == 0
    runtime = Runtime("model.bfm")
    test = load_dataset("photos", runtime.input_shape).test
    assert (runtime.predict(test.images).argmax(1) == test.labels).all()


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
