"""How near `status` comes to the true accuracy without labels, and how long it takes over 10,000 reports.

python benchmarks/status.py --data cifar10
"""

import argparse
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import numpy as np
import psutil

from bitfleet import families
from bitfleet.data import CLEAN, CORRUPTIONS, corrupt, load_dataset
from bitfleet.data.images import fit_images
from bitfleet.fleet.status.verdicts import device_status
from bitfleet.model import load_supernet
from bitfleet.model.report_file import decode_report, encode_report
from bitfleet.search import deployable_model
from bitfleet.search.images import reloaded

ARCHITECTURE = "64-64k3-64k3-192k3s2-192k3-192k3-256k3s2-256k3"
SEVERITY = 5


def time_status(reports, count):
    with tempfile.TemporaryDirectory() as folder:
        for index in range(count):
            report = replace(reports[index % len(reports)], device=f"camera-{index}")
            (Path(folder) / f"{index}.bfr").write_bytes(encode_report(report))
        began = time.monotonic()
        command = [sys.executable, "-m", "bitfleet", "status", folder, "--out", f"{folder}/status.html"]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        seconds, used = time.monotonic() - began, psutil.Process().cpu_times()
    print(f"{count:,} reports: {seconds:.1f} s, {used.children_user + used.children_system:.1f} CPU s")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", default="cifar10")
    parser.add_argument("--supernet", default="cifar10")
    parser.add_argument("--architecture", default=ARCHITECTURE)
    parser.add_argument("--frames", type=int, default=2000)
    parser.add_argument("--reports", type=int, default=10_000)
    options = parser.parse_args()

    supernet = load_supernet(options.supernet)
    dataset = load_dataset(options.data, supernet.space.input_shape)
    model = deployable_model(supernet, options.architecture, dataset)
    dataset = reloaded(dataset, model.architecture.input_shape)
    test = dataset.test[: options.frames]
    reports, errors = [], []
    print("| Images | Accuracy | Estimate | Verdict |\n|---|--:|--:|---|")
    for name in CLEAN, *CORRUPTIONS:
        runtime = families.open_runtime(model)
        accuracy = np.mean(runtime.run(corrupt(test.images, name, SEVERITY)).argmax(1) == test.labels)
        reports.append(decode_report(runtime.report_bytes(name)))
        status = device_status(reports[-1])
        errors.append(abs((status.accuracy or 0) - accuracy))
        print(f"| {name} | {100 * accuracy:.1f} | {100 * (status.accuracy or 0):.1f} | {status.verdict} |")
    print(f"\nError under corruption: mean {100 * fmean(errors[1:]):.1f}, most {100 * max(errors[1:]):.1f}")
    runtime = families.open_runtime(model)
    runtime.run(fit_images(load_dataset("fashion-mnist").test.images[:500], dataset.shape))
    status = device_status(decode_report(runtime.report_bytes("clothes")))
    print(f"Shown Fashion-MNIST: {status.verdict}; {status.cause}")
    time_status(reports, options.reports)


if __name__ == "__main__":
    main()
