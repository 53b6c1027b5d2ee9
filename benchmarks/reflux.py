"""Reflux on CIFAR-10 with one corruption a group: the first model, a control, the paper's form and clones.

    python benchmarks/reflux.py --data cifar10 --minutes 4 --work reflux-work

Devices see held-out images, and every model is scored adapting on test images. What is finished stays in
--work, so the same command resumes. The control and the paper's form are scored whether kept or not.
"""

import argparse
import json
import time
from pathlib import Path
from statistics import fmean

import numpy as np

from bitfleet import families
from bitfleet.data import CORRUPTIONS, corrupt, load_dataset
from bitfleet.fleet.reflux import RefluxSettings, adapter_teacher, reflux
from bitfleet.model import load_supernet
from bitfleet.model.report_file import decode_report
from bitfleet.search import deployable_model

ARCHITECTURE = "64-64k3-64k3-192k3s2-192k3-192k3-256k3s2-256k3"
SEVERITY = 5
DEVICES, FRAMES = 4, 450  # in each group, and on each device
COLUMNS = ("first", "control", "paper", "cloned")


def adapted_devices(model, dataset, corruption, method=None, devices=DEVICES):
    images = corrupt(dataset.held_out.images[: devices * FRAMES], corruption, SEVERITY, seeds=10**6)
    for frames in np.array_split(images, devices):
        runtime = families.open_runtime(model, method)
        runtime.run(frames)
        yield runtime


def accuracy(model, images, labels):
    return 100 * float(np.mean(families.open_runtime(model).run(images).argmax(1) == labels))


def print_table(rows):
    print("| Corruption | First | Control | Paper's form | Cloned | Cloned, clean | Cloned as |")
    print("|---|--:|--:|--:|--:|--:|---|")
    means = {key: fmean(row[key] for row in rows.values()) for key in (*COLUMNS, "clean")}
    for name, row in (rows | {"mean": means | {"causes": ""}}).items():
        figures = " | ".join(f"{row[key]:.1f}" for key in (*COLUMNS, "clean"))
        print(f"| {name} | {figures} | {row['causes']}{'' if row.get('kept', True) else ' (discarded)'} |")
    worst = min(row["cloned"] - max(row["first"], row["control"]) for row in rows.values())
    print(f"\nGain over first and control: {means['cloned'] - max(means['first'], means['control']):+.1f}")
    print(
        f"At worst: {worst:+.1f}. CPU seconds for a group: {fmean(r['seconds'] for r in rows.values()):.0f}"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", default="cifar10")
    parser.add_argument("--supernet", default="cifar10")
    parser.add_argument("--architecture", default=ARCHITECTURE)
    parser.add_argument("--corruptions", nargs="+", default=CORRUPTIONS)
    parser.add_argument("--test-images", type=int, default=2000)
    parser.add_argument("--work", type=Path, required=True)
    length = parser.add_mutually_exclusive_group(required=True)
    length.add_argument("--minutes", type=float)
    length.add_argument("--steps", type=int)
    options = parser.parse_args()

    supernet = load_supernet(options.supernet)
    dataset = load_dataset(options.data, supernet.space.input_shape, full=True)
    test = dataset.test[: options.test_images]
    work = options.work / (f"{options.steps}-steps" if options.steps else f"{options.minutes:g}-minutes")
    work.mkdir(parents=True, exist_ok=True)

    def train(form, reports=(), teachers=()):
        settings = RefluxSettings(options.minutes, options.steps, form)
        return reflux(supernet, models["first"], reports, dataset, settings, teachers=teachers)

    def teachers():
        """As in the paper, all groups teach one supernet."""
        groups = (adapted_devices(models["first"], dataset, name, "lora", 1) for name in options.corruptions)
        return [adapter_teacher(runtime) for group in groups for runtime in group]

    models = {}
    for name, make in {
        "first": lambda: deployable_model(supernet, options.architecture, dataset),
        "control": lambda: train("control").trained,
        "paper": lambda: train("paper", teachers=teachers()).trained,
    }.items():
        if not (path := work / f"{name}.bfm").exists():
            families.save_model(make(), path)
        models[name] = families.load_model(path)
        print(f"{name}: {accuracy(models[name], test.images, test.labels):.1f} clean", flush=True)

    rows = {}
    for name in options.corruptions:
        if not (path := work / f"{name}.json").exists():
            devices = enumerate(adapted_devices(models["first"], dataset, name))
            reports = [decode_report(runtime.report_bytes(f"{name}-{index}")) for index, runtime in devices]
            began = time.process_time()
            result = train("cloned", reports)
            row = {"seconds": time.process_time() - began, "kept": result.kept, "reason": result.reason}
            row["causes"] = ", ".join(result.clones[0].causes) if result.clones else "nothing"
            images = corrupt(test.images, name, SEVERITY)
            row |= {key: accuracy(model, images, test.labels) for key, model in models.items()}
            row["cloned"] = accuracy(result.model, images, test.labels)
            row["clean"] = accuracy(result.model, test.images, test.labels)
            path.write_text(json.dumps(row))
        rows[name] = json.loads(path.read_text())
        print(name, rows[name], flush=True)
    print_table(rows)


if __name__ == "__main__":
    main()
