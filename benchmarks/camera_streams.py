"""Does prior-norm meet its targets on what cameras see?

Usage: python benchmarks/camera_streams.py [--supernet NAME] [--subnet largest] [--data DATA] [--unknown DATA]

It runs on held-out images and the validation corruptions, and exits with 1 if a target is missed.
With --test it reports on test images and the 15 corruptions instead, and gates nothing.
"""

import argparse
import sys
from dataclasses import replace

import numpy as np

from bitfleet import Runtime
from bitfleet.data import CLEAN, CORRUPTIONS, VALIDATION_CORRUPTIONS, Schedule, Split, Stream, load_dataset
from bitfleet.data.scene import Content, Scene
from bitfleet.method_reference import DEFAULT_METHOD, UNADAPTED
from bitfleet.model import Model, load_supernet
from bitfleet.search import deployable_model
from bitfleet.search.images import divide, reloaded, source_dataset

SCORED = 2000
SEVERITY = 5
NIGHT_FRAMES, NIGHTS, RETURN_FRAMES = 300, 3, 5


def frames_of(split, corruptions, scored=SCORED, order="shuffled", run_length=None, **scene):
    scene = Scene(**scene)
    count = round(scored / scene.object_share)
    schedule = Schedule.sequence(corruptions, SEVERITY, count)
    return Stream(split, schedule, count, order, 0, run_length, scene).take(np.arange(count))


def watch(model, frames, method=DEFAULT_METHOD):
    """For each object, whether it was classified right; and for each frame, whether it was recognised."""
    recognised = np.empty(len(frames), bool)
    right = Runtime(model, method).run(frames.images, recognised=recognised).argmax(1) == frames.labels
    return right[frames.contents == Content.OBJECT], recognised


def unadapted(model, frames):
    objects = frames.contents == Content.OBJECT
    return Runtime(model, UNADAPTED).predict(frames.images[objects]).argmax(1) == frames.labels[objects]


def gain(model, frames):
    return 100 * (watch(model, frames)[0].mean() - unadapted(model, frames).mean())


def lowest(figures):
    name = min(figures, key=figures.get)
    return figures[name], name


def single_corruptions(model, split, corruptions):
    """Yields (title, figure, where it is lowest, least allowed), as the functions below do."""
    orders = {"shuffled": None, "class-runs": 50, "long runs": SCORED // len(model.labels), "still": 10}
    gains, over_ema = {order: {} for order in orders}, {}
    for name in (CLEAN, *corruptions):
        frames = frames_of(split, [name])
        corrupted = Split(frames.images, frames.labels)
        source, adapted = unadapted(model, frames).mean(), watch(model, frames)[0].mean()
        gains["shuffled"][name] = 100 * (adapted - source)
        if isinstance(model, Model):
            over_ema[name] = 100 * (adapted - watch(model, frames, "ema-norm")[0].mean())
        for order, length in list(orders.items())[1:]:
            kind = "still" if order == "still" else "class-runs"
            gains[order][name] = gain(model, frames_of(corrupted, [CLEAN], SCORED, kind, length))
    titles = "Shuffled", "Runs of 50 of one class", "One long run of each class", "Each object for 10 frames"
    for title, figures in zip(titles, gains.values(), strict=True):
        yield f"{title}: least gain", *lowest(figures), -1.5
    if over_ema:
        yield "Shuffled: least lead over `ema-norm`", *lowest(over_ema), -2
        yield (
            "Shuffled: mean lead over `ema-norm`",
            np.mean([over_ema[name] for name in corruptions]),
            "",
            None,
        )


def changing_conditions(model, split, corruptions):
    frames = frames_of(split, corruptions, SCORED * len(corruptions))
    adapted = 100 * watch(model, frames)[0].mean()
    yield "Corruptions in turn: accuracy", adapted, "", None
    yield "Corruptions in turn: gain", adapted - 100 * unadapted(model, frames).mean(), "", -1.5
    runs = frames_of(split, corruptions, 500 * len(corruptions), "class-runs", 450)
    yield "Corruptions in turn, in runs of 450: gain", gain(model, runs), "", -1.5
    yield (
        "Another corruption in every frame: gain",
        gain(model, frames_of(split, corruptions, 3 * SCORED, "mixed")),
        "",
        5,
    )


def scaled_logits(model, split, corruptions):
    if not isinstance(model, Model):
        return
    frames, scaled = frames_of(split, corruptions, SCORED, "class-runs"), {}
    for scale in 0.4, 2.5:
        other = replace(model, head_weights=scale * model.head_weights, head_bias=scale * model.head_bias)
        scaled[f"x {scale}"] = gain(other, frames)
    yield "Logits scaled, in runs of 50: least gain", *lowest(scaled), -1.5


def returning_night(model, split, corruptions):
    """After each day and five frames of night, `predict` scores the state on other night frames."""
    day, night = (frames_of(split, [name]) for name in (CLEAN, corruptions[0]))
    runtime, rng, losses = Runtime(model), np.random.default_rng(0), []
    runtime.run(night.images[: 2 * NIGHT_FRAMES])
    for _ in range(NIGHTS):
        rows = rng.permutation(SCORED)
        seen, scored = rows[:NIGHT_FRAMES], rows[NIGHT_FRAMES:]
        before = runtime.predict(night.images[scored]).argmax(1) == night.labels[scored]
        runtime.run(np.concatenate([day.images[seen], night.images[seen[:RETURN_FRAMES]]]))
        after = runtime.predict(night.images[scored]).argmax(1) == night.labels[scored]
        losses.append(100 * (after.mean() - before.mean()))
        runtime.run(night.images[seen])
    yield "Five frames into a known night: change", np.mean(losses), "", -1.5


def idle_scenes(model, split, corruptions):
    gains = {}
    for visit in 1, 20:
        frames = frames_of(split, [CLEAN], idle_share=0.9, visit_frames=visit)
        right, recognised = watch(model, frames)
        gains[f"visits of {visit}"] = 100 * (right.mean() - unadapted(model, frames).mean())
    yield "Nine idle frames in ten, clean: least gain", *lowest(gains), -1.5
    yield (
        "Empty frames unrecognised, %",
        100 - 100 * recognised[frames.contents == Content.IDLE].mean(),
        "",
        95,
    )
    yield "Clean objects recognised, %", 100 * recognised[frames.contents == Content.OBJECT].mean(), "", 95

    scored = max(SCORED, 300 * len(corruptions))
    frames = frames_of(split, corruptions, scored, idle_share=0.9)
    right, recognised = watch(model, frames)
    with_idle = 100 * (right.mean() - unadapted(model, frames).mean())
    kept = 100 * with_idle / gain(model, frames_of(split, corruptions, scored))
    yield "Nine idle frames in ten, corrupted: gain kept, %", kept, "", 75
    yield (
        "Corrupted objects recognised, %",
        100 * recognised[frames.contents == Content.OBJECT].mean(),
        "",
        85,
    )
    yield (
        "Corrupted empty frames unrecognised, %",
        100 - 100 * recognised[frames.contents == Content.IDLE].mean(),
        "",
        None,
    )


def unknown_objects(model, split, photos):
    kinds = {"drawn shapes": None} | ({} if photos is None else {"photos": photos})
    gains = {
        kind: gain(model, frames_of(split, [CLEAN], unknown_share=0.9, unknown_images=images))
        for kind, images in kinds.items()
    }
    yield "Nine unknown objects in ten: least gain", *lowest(gains), -3


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--supernet", default="cifar10")
    parser.add_argument("--subnet", default="largest")
    parser.add_argument("--data")
    parser.add_argument("--unknown", help="a data set of other things")
    parser.add_argument("--test", action="store_true")
    options = parser.parse_args()
    supernet = load_supernet(options.supernet)
    dataset = source_dataset(supernet, options.data)
    model = deployable_model(supernet, options.subnet, dataset)
    dataset = reloaded(dataset, model.architecture.input_shape)
    split = dataset.test if options.test else divide(dataset).scoring
    corruptions = CORRUPTIONS if options.test else VALIDATION_CORRUPTIONS
    photos = load_dataset(options.unknown, dataset.shape).held_out.images if options.unknown else None

    print(f"{model.architecture}\n\n| Stream | Figure | Where | Target |\n|---|--:|---|---|")
    checks = [
        check(model, split, corruptions)
        for check in (single_corruptions, changing_conditions, scaled_logits, returning_night, idle_scenes)
    ]
    missed = False
    for title, figure, where, least in (
        row for rows in [*checks, unknown_objects(model, split, photos)] for row in rows
    ):
        verdict = "" if least is None else f"{least:g}, {'met' if figure >= least else 'MISSED'}"
        missed |= "MISSED" in verdict
        print(f"| {title} | {figure:.1f} | {where} | {verdict} |", flush=True)
    return int(missed and not options.test)


if __name__ == "__main__":
    sys.exit(main())
