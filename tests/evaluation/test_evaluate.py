import json
import sys

import numpy as np
import pytest
from PIL import Image

from bitfleet.cli.app import main
from bitfleet.data import Domain, Schedule, Stream, load_dataset
from bitfleet.data.official import CIFAR10_LABELS, FASHION_LABELS
from bitfleet.data.released import open_released
from bitfleet.errors import BitfleetError
from bitfleet.evaluation import Protocol, evaluate
from bitfleet.evaluation.method_choice import MethodChoice, parse_methods
from bitfleet.model import SearchSpace, load_supernet, random_model
from bitfleet.model.model_file import save_model
from bitfleet.runtime import Runtime
from bitfleet.search import deployable_model

FACTORY = """
import torch

class Level(torch.nn.Module):
    '''Answers with the image's grey level divided by 20.'''

    def forward(self, images):
        return -(images.mean((1, 2, 3))[:, None] * 255 / 20 - torch.arange(self.classes)).abs()

def make(classes=10):
    model = Level()
    model.classes = classes
    return model

def three():
    return make(3)
"""


@pytest.fixture(scope="module")
def model():
    supernet = load_supernet("fashion-mnist")
    return deployable_model(supernet, supernet.space.smallest(), load_dataset("fashion-mnist"))


@pytest.fixture
def command(monkeypatch, capsys, tmp_path, model):
    """Runs `bitfleet evaluate` in a folder with model.bfm and levels.py; gives status, output, errors."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    save_model(model, "model.bfm")
    (tmp_path / "levels.py").write_text(FACTORY)

    def run(arguments):
        monkeypatch.setattr(sys, "argv", ["bitfleet", "evaluate", *arguments.split()])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return run


def written(command, arguments):
    status, _, errors = command(f"{arguments} --out result.json")
    assert status == 0, errors
    with open("result.json") as file:
        return json.load(file)


@pytest.mark.parametrize("reset", [False, True])
@pytest.mark.parametrize("split", ["test", "held-out"])
def test_scores_equal_stepping_the_runtime_by_hand(model, reset, split):
    names = ("fog", "clean", "impulse_noise")
    protocol = Protocol(names, 4, images=103, split=split, reset=reset, seed=5)
    (result,) = evaluate(model, methods=["ema-norm"], protocol=protocol).methods

    images = getattr(load_dataset("fashion-mnist"), split.replace("-", "_"))[:103]
    frames = Stream(images, Schedule.sequence(names, 4, 309), 309, seed=5).take(np.arange(309))
    runtime, right = Runtime(model, "ema-norm"), []
    for number, image in enumerate(frames.images):
        if reset and number % 103 == 0:
            runtime.reset()
        right.append(runtime.step(image).argmax() == frames.labels[number])
    fog, clean, impulse = np.reshape(right, (3, 103)).mean(1)
    assert result.accuracy == pytest.approx({"fog": fog, "clean": clean, "impulse_noise": impulse})
    assert result.mean_accuracy == pytest.approx((fog + impulse) / 2)
    assert result.frames == dict.fromkeys(names, 103)
    assert result.memory_bytes == runtime.memory.total_bytes
    assert clean > 0.6


def test_table_and_json_mark_engine_and_origin(command, tmp_path):
    methods = "--method source,source@torch --method eta"
    status, table, _ = command(
        f"model.bfm {methods} --corruptions Frost,clean --images 20 --out a.md --out a.json"
    )
    result = json.loads((tmp_path / "a.json").read_text())
    assert (status, table) == (0, (tmp_path / "a.md").read_text())
    assert [row["engine"] for row in result["methods"]] == ["native", "torch", "torch"]
    assert result["methods"][0]["accuracy"] == result["methods"][1]["accuracy"]
    assert (result["data"], result["data_origin"]) == ("fashion-mnist", "regenerated")
    assert all(row["milliseconds_per_frame"] > 0 < row["memory_bytes"] for row in result["methods"])
    assert f"{100 * result['methods'][0]['mean_accuracy']:.1f} |" in table
    assert "regenerated" in table
    assert "frost is procedural" in table


def test_a_supernet_gives_its_calibrated_subnet(command):
    options = "--method source --corruptions clean --images 200"
    from_supernet = written(command, f"fashion-mnist --subnet smallest {options}")
    assert (
        from_supernet["methods"][0]["accuracy"]
        == written(command, f"model.bfm {options}")["methods"][0]["accuracy"]
    )
    assert from_supernet["data_origin"] == "clean"


def test_mixed_scores_each_frame_under_its_own_domain(model):
    protocol = Protocol(("clean", "fog"), images=300, order="mixed")
    (result,) = evaluate(model, methods=["source"], protocol=protocol).methods
    assert result.frames == {"clean": 300, "fog": 300}
    assert result.accuracy["clean"] > result.accuracy["fog"] + 0.1


def test_a_ccc_stream_holds_the_unadapted_model_near_its_target(command):
    options = "--ccc 2003 --ccc-speed 100 --ccc-accuracy 65% --corruptions fog,impulse_noise"
    (source,) = written(command, f"model.bfm --method source {options}")["methods"]
    assert (len(source["frames"]), sum(source["frames"].values())) == (10, 2003)
    assert source["mean_accuracy"] == pytest.approx(0.65, abs=0.08)


def test_a_recording_is_scored_on_its_labelled_frames(command, tmp_path, model):
    (tmp_path / "frames").mkdir()
    images = load_dataset("fashion-mnist").test.images[:4]
    for number, image in enumerate(images):
        Image.fromarray(image[..., 0]).save(tmp_path / f"frames/{number}.png")
    guesses = Runtime(model, "source").run(images).argmax(1)
    (tmp_path / "frames/labels.csv").write_text(
        f"1.png,{FASHION_LABELS[guesses[1]]}\n3.png,{FASHION_LABELS[guesses[3] - 1]}"
    )
    (source,) = written(command, "model.bfm --data frames --order recorded --method source")["methods"]
    assert (source["frames"], source["accuracy"]) == ({"clean": 2}, {"clean": 0.5})


def test_idle_frames_and_unknown_objects_are_shown_but_never_scored(command, tmp_path):
    (tmp_path / "others").mkdir()
    Image.new("RGB", (9, 9)).save(tmp_path / "others/a.png")
    options = "model.bfm --method source --corruptions shot_noise --images 60"
    (plain,) = written(command, options)["methods"]
    result = written(command, f"{options} --idle 80% --visit 5 --unknown 10% --unknown-data others")
    (busy,) = result["methods"]
    assert (busy["accuracy"], busy["frames"]) == (plain["accuracy"], {"shot_noise": 60})
    assert result["notes"][0].startswith("Severity 5, 600 frames a column")


def test_recognised_shares_equal_stepping_the_runtime_by_hand(model):
    protocol = Protocol(("clean", "fog"), images=20, idle=0.5, unknown=0.25)
    result = evaluate(model, methods=["prior-norm"], protocol=protocol)
    schedule = Schedule.sequence(protocol.corruptions, 5, 160)
    frames = Stream(load_dataset("fashion-mnist").test[:20], schedule, 160, scene=protocol.scene()).take(
        np.arange(160)
    )
    runtime, verdicts = Runtime(model), {}
    for image, content, domain in zip(frames.images, frames.contents, frames.domains, strict=True):
        runtime.step(image)
        kind = (("clean", "corrupted")[domain], "idle", "unknown")[content]
        verdicts.setdefault(kind, []).append(runtime.recognised)
    shares = result.methods[0].recognised
    assert shares == pytest.approx({kind: np.mean(own) for kind, own in verdicts.items()})
    assert shares["clean"] > shares["idle"]
    assert "idle frames |" in result.to_markdown()
    assert b"<th><bdi>idle frames</bdi></th>" in result.to_html()


def test_a_torch_model_that_cannot_judge_frames_is_still_scored(command):
    options = "levels:make --data fashion-mnist --method source --corruptions clean --images 4 --idle 50%"
    (source,) = written(command, options)["methods"]
    assert (source["frames"], source["recognised"]) == ({"clean": 4}, {})


def test_an_animation_is_a_recording(command, tmp_path, model):
    images = load_dataset("fashion-mnist").test.images[:6]
    first, *rest = (Image.fromarray(image[..., 0]) for image in images)
    first.save(tmp_path / "door.png", save_all=True, append_images=rest)
    assert "clip.csv" in command("model.bfm --data door.png")[2]
    (tmp_path / "door.csv").write_text("1-4,Bag")
    (source,) = written(command, "model.bfm --data door.png --method source")["methods"]
    expected = np.mean(Runtime(model, "source").run(images[1:5]).argmax(1) == 8)
    assert (source["frames"], source["accuracy"]) == ({"clean": 4}, {"clean": expected})


def test_only_an_earlier_evaluation_is_replaced_unasked(command, tmp_path):
    options = "model.bfm --method source --corruptions clean --images 5"
    for _ in range(2):
        status, table, _ = command(f"{options} --out a.md --out a.json --out a.html")
        assert (status, "Severity" in table) == (0, False)
    for name in ("README.md", "config.json", "index.html"):
        (tmp_path / name).write_text("mine")
        assert "--overwrite" in command(f"{options} --out {name}")[2]
        assert (tmp_path / name).read_text() == "mine"
    assert command(f"{options} --out README.md --overwrite")[1] == (tmp_path / "README.md").read_text()


@pytest.fixture
def cifar_c(tmp_path):
    """Only severity 3 of fog shows each image's class in its grey level."""
    folder, labels = tmp_path / "CIFAR-10-C", np.array([9, 1, 4, 4], np.uint8)
    folder.mkdir()
    np.save(folder / "labels.npy", np.tile(labels, 5))
    images = np.zeros((20, 32, 32, 3), np.uint8)
    np.save(folder / "snow.npy", images)
    images[8:12] = 20 * labels.reshape(-1, 1, 1, 1)
    np.save(folder / "fog.npy", images)
    return folder


def test_released_cifar_with_a_torch_factory(command, cifar_c):
    result = written(
        command, "levels:make --data CIFAR-10-C --method source --corruptions fog,snow --severity 3"
    )
    assert result["methods"][0]["accuracy"] == {"fog": 1, "snow": 0}
    assert (result["data_origin"], result["generator_version"]) == ("released", None)
    released = open_released(cifar_c)
    assert released.class_names == CIFAR10_LABELS
    assert released.first(2).read(np.array([1]), Domain.of("fog", 3)).mean() == 20


def test_released_imagenet_numbers_classes_in_sorted_order(command, tmp_path):
    for number, label in enumerate([2, 0, 1, 0]):
        for severity, level in ((1, 0), (5, 20 * label)):
            folder = tmp_path / f"imagenet-c/fog/{severity}/n0144076{label}"
            folder.mkdir(parents=True, exist_ok=True)
            Image.new("RGB", (224, 224), (level,) * 3).save(folder / f"ILSVRC2012_val_{number:08}.JPEG")
    assert open_released(tmp_path / "imagenet-c").labels.tolist() == [2, 0, 1, 0]
    result = written(command, "levels:three --data imagenet-c --method source --corruptions fog")
    assert (result["methods"][0]["accuracy"], result["data_origin"]) == ({"fog": 1}, "released")


def test_a_method_that_does_not_apply_leaves_the_others_results(command, cifar_c):
    status, table, errors = command("levels:make --data CIFAR-10-C --method lora,ema-norm --corruptions fog")
    assert (status, "| ema-norm" in table, "lora did not run" in table) == (2, True, True)
    assert "no BatchNorm" in table
    assert "could not run lora" in errors


def test_damaged_released_files_are_named(cifar_c):
    (cifar_c / "snow.npy").write_bytes((cifar_c / "snow.npy").read_bytes()[:-5])
    with pytest.raises(BitfleetError, match=r"snow\.npy is cut short"):
        open_released(cifar_c)
    np.save(cifar_c / "labels.npy", np.array([None] * 20))
    with pytest.raises(BitfleetError, match=r"labels\.npy .* not a plain array"):
        open_released(cifar_c)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("model.bfm --method tnet", "did you mean 'tent'"),
        ("model.bfm --method source --method ema-norm:rat=1", "rat"),
        ("model.bfm --method eta:nonsense=1", "nonsense"),
        ("model.bfm --method source,tent:a=1", "one method"),
        ("model.bfm --method tent:a", "key=value"),
        ("model.bfm --corruptions fgo", "did you mean 'fog'"),
        ("model.bfm --severity 6", "up to 5"),
        ("model.bfm --images 0", "between 1 and"),
        ("model.bfm --order mixed --reset", "no boundaries"),
        ("model.bfm --out table.txt", ".json or .md"),
        ("model.bfm --subnet largest", "only a supernet"),
        ("model.bfm --data CIFAR-10-C", "does not know: 'airplane'"),
        ("modle.bfm", "no model 'modle.bfm'"),
        ("model.bfm --idle 60% --unknown 40%", "together under 100%"),
        ("model.bfm --idle 50% --idle-kinds flat,drak", "did you mean 'dark'"),
        ("model.bfm --unknown-data cifar10", "needs a share"),
        ("model.onnx", "bitfleet import"),
        ("weights.pth", "pickle"),
        ("levels:absent", "no function 'absent'"),
        ("levels:make --method source", "give --data"),
        ("levels:three --method source --data fashion-mnist", "3 outputs and the data 10"),
        ("levels:make --method source --data CIFAR-10-C", "gaussian_noise.npy is missing"),
        ("levels:make --method source --data CIFAR-10-C --split held-out", "test images alone"),
        ("levels:make --method source --data CIFAR-10-C --corruptions fog --severity 2.5", "no images for"),
    ],
)
def test_mistakes_get_one_line(command, cifar_c, arguments, message):
    status, table, errors = command(arguments)
    assert (status, table, errors.count("\n")) == (2, "", 1)
    assert message in errors


def test_methods_as_typed():
    assert parse_methods(["Prior_Norm, tent", "ebar@torch: learning-rate=1e-4, clock=False,size=8"]) == [
        MethodChoice("prior-norm", False, {}),
        MethodChoice("tent", False, {}),
        MethodChoice("ebar", True, {"learning_rate": 1e-4, "clock": False, "size": 8}),
    ]
    assert len(parse_methods(["all"])) == 12


def test_unknown_classes_need_data():
    with pytest.raises(BitfleetError, match="give --data"):
        evaluate(random_model(SearchSpace.for_input((28, 28, 1), 3).smallest()), methods=["source"])


@pytest.mark.slow
def test_a_hugging_face_folder_brings_its_size_normalisation_and_labels(tmp_path):
    transformers = pytest.importorskip("transformers")
    import torch

    from bitfleet.evaluation.subject import load_subject

    labels = dict(enumerate(reversed(FASHION_LABELS)))
    config = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8], depths=[1], id2label=labels)
    torch.manual_seed(0)
    network = transformers.ResNetForImageClassification(config).eval()
    network.save_pretrained(tmp_path)
    processor = {"image_mean": [0.1, 0.2, 0.3], "image_std": [0.25] * 3, "size": {"shortest_edge": 16}}
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(processor))

    test = load_dataset("fashion-mnist", (16, 16, 3)).test[:50]
    inputs = (torch.tensor(test.images) / 255 - torch.tensor(processor["image_mean"])) / 0.25
    expected = network(inputs.permute(0, 3, 1, 2)).logits.detach().numpy()
    learner = load_subject(str(tmp_path)).start(MethodChoice("source", False, {}))
    assert learner.run(test.images) == pytest.approx(expected, abs=1e-4)
    (result,) = evaluate(tmp_path, "fashion-mnist", ["source"], Protocol(["clean"], images=50)).methods
    assert result.mean_accuracy == np.mean(9 - expected.argmax(1) == test.labels)
