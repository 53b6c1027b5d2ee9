"""How often the interval of `status` holds the true accuracy, what it says of real video, and its speed.

    python benchmarks/status.py model.bfm --data office/train --sites office/webcam --videos videos/*.mp4

Each row is one device that adapts to a stream. The faults are the benchmark's corruptions on test images.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil

from bitfleet import Runtime
from bitfleet.data import CLEAN, CORRUPTIONS, Split, align_labels, corrupt, load_dataset, load_recording
from bitfleet.data.dataset import label_positions
from bitfleet.data.sites import load_site
from bitfleet.fleet.status.verdicts import device_status
from bitfleet.model.report_file import decode_report, encode_report


def labelled_streams(runtime, options):
    def sample(split):
        return split[np.random.default_rng(0).permutation(len(split))[: options.frames]]

    dataset = align_labels(load_dataset(options.data, runtime.input_shape, fit=runtime.fit), runtime.labels)
    source = sample(dataset.held_out if options.tune else dataset.test)
    yield CLEAN, source
    for name in options.corruptions:
        for severity in options.severities:
            yield f"{name} {severity}", Split(corrupt(source.images, name, severity), source.labels)
    for folder in options.sites:
        site = load_site(folder, runtime.input_shape, runtime.fit)
        known = np.flatnonzero(np.isin(site.names, runtime.labels)[site.labels])
        labels = label_positions([site.names[at] for at in site.labels[known]], runtime.labels, folder)
        yield Path(folder).name, sample(Split(site.images[known], labels))
        yield f"{Path(folder).name}, in order", Split(site.images[known], labels)[: options.frames]


def report_after(runtime, frames):
    runtime.reset()
    return runtime.run(frames).argmax(1), decode_report(runtime.report_bytes("camera"))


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
    parser.add_argument("model")
    parser.add_argument("--data", required=True)
    parser.add_argument("--tune", action="store_true", help="put the faults on held-out images")
    parser.add_argument("--corruptions", nargs="*", default=CORRUPTIONS)
    parser.add_argument("--severities", nargs="+", type=int, default=[2, 5])
    parser.add_argument("--sites", nargs="*", default=[])
    parser.add_argument("--videos", nargs="*", default=[])
    parser.add_argument("--frames", type=int, default=1000)
    parser.add_argument("--reports", type=int, default=0, help="time status on so many")
    options = parser.parse_args()

    runtime, reports, held = Runtime(options.model), [], []
    print("| Images | Accuracy | Estimate | Interval | Verdict |\n|---|--:|--:|--:|---|")
    for name, stream in labelled_streams(runtime, options):
        answers, report = report_after(runtime, stream.images)
        accuracy, status, cells = np.mean(answers == stream.labels), device_status(report), "none | "
        reports.append(report)
        if status.interval:
            low, high = status.interval
            held.append(low <= accuracy <= high)
            cells = f"{100 * status.accuracy:.1f} | {100 * low:.0f} to {100 * high:.0f}"
            cells += "" if held[-1] else ", missed"
        print(f"| {name} | {100 * accuracy:.1f} | {cells} | {status.verdict} |", flush=True)
    print(f"\n{len(held)} of {len(reports)} devices have an interval, and {sum(held)} of those hold.")
    for video in options.videos:
        frames = load_recording(video, runtime.input_shape, (), fit=runtime.fit).images[: options.frames]
        status = device_status(report_after(runtime, frames)[1], runtime.labels)
        print(f"{Path(video).name}: {status.verdict}; {status.cause}")
    if options.reports:
        time_status(reports, options.reports)


if __name__ == "__main__":
    main()
