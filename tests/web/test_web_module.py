"""bitfleet.js in node, beside the native runtime."""

import json
import random
import re
import time
from dataclasses import replace

import numpy as np
import pytest

from bitfleet.data import Schedule, Stream
from bitfleet.errors import BitfleetError
from bitfleet.exporter import web_engine, web_export
from bitfleet.model.random_weights import random_model
from bitfleet.model.report_file import decode_report
from bitfleet.model_files import load_model, save_model
from bitfleet.runtime import METHODS, Runtime

pytestmark = pytest.mark.slow

RUN_JOBS = """
const results = [];
for (const [model, method, frames] of JSON.parse(readFileSync("jobs.json"))) {
  const runtime = await Runtime.open(model, { method });
  const all = readFileSync(frames), size = runtime.image.length, logits = [];
  for (let at = 0; at < all.length; at += size)
    logits.push(Buffer.from(runtime.step(all.subarray(at, at + size)).buffer));
  results.push([Buffer.concat(logits).toString("hex"), Buffer.from(runtime.stateBytes()).toString("hex")]);
}
console.log(JSON.stringify(results));
"""


@pytest.fixture
def same_bits(node, tmp_path):
    """Checks the logits and the state of each (model, method, frames)."""

    def check(jobs):
        for number, (model, _, frames) in enumerate(jobs):
            save_model(model, tmp_path / f"{number}.bfm")
            frames.tofile(tmp_path / f"{number}.frames")
        listed = [(f"{number}.bfm", job[1], f"{number}.frames") for number, job in enumerate(jobs)]
        (tmp_path / "jobs.json").write_text(json.dumps(listed))
        for (model, method, frames), (logits, state) in zip(jobs, node(RUN_JOBS), strict=True):
            runtime = Runtime(model, method)
            assert logits == runtime.run(frames).tobytes().hex(), (model.architecture, method)
            assert state == runtime.state_bytes().hex(), (model.architecture, method)

    return check


def noise(shape, count=3):
    return np.random.default_rng(0).integers(0, 256, (count, *shape), np.uint8)


def test_every_method_gives_the_native_bits(same_bits, model_path, fashion):
    frames = (
        Stream(fashion.held_out, Schedule.sequence(["gaussian_noise"], 5, 70), 70).take(np.arange(70)).images
    )
    same_bits([(load_model(model_path), method, frames) for method in METHODS])


def test_odd_binary_networks_give_the_native_bits(same_bits, odd_architecture):
    models = [random_model(odd_architecture(random.Random(seed), 5, 21), seed) for seed in range(30)]
    # With few digits in the weights, the stem's sums often lie halfway between two floats.
    models += [replace(each, stem_weights=np.round(8 * each.stem_weights) / 8) for each in models[:5]]
    same_bits([(model, "ema-norm", noise(model.architecture.input_shape)) for model in models])


def test_int8_networks_give_the_native_bits(same_bits, int8_tools):
    cases = map(int8_tools.model_and_shifted_frames, range(12))
    same_bits([(model, "prior-norm", frames) for model, frames in cases])


@pytest.mark.parametrize("fit", ["whole", "crop"])
def test_frames_of_any_size_are_fitted_as_in_python(node, tmp_path, model_path, fit):
    save_model(replace(load_model(model_path), fit=fit), tmp_path / "model.bfm")
    frames = [noise((45, 80, channels), 1)[0] for channels in (1, 3, 4)]
    seen = node(f"""
        const runtime = await Runtime.open(readFileSync("model.bfm"));
        assert.equal(runtime.fit, "{fit}");
        const step = (all) => [...runtime.step({{ data: Uint8Array.from(all), width: 80, height: 45 }})];
        console.log(JSON.stringify({[frame.ravel().tolist() for frame in frames]}.map(step)));
    """)
    runtime = Runtime(tmp_path / "model.bfm")
    assert seen == [runtime.step(frame[..., :3]).tolist() for frame in frames]


def test_lessons_states_and_reports_are_those_of_python(node, tmp_path, model_path, fashion):
    frames = fashion.held_out.images[:8]
    frames.tofile(tmp_path / "frames")
    runtime = Runtime(model_path)
    for frame, label in zip(frames, ["tasse à thé", runtime.labels[3], None, "b", "c"], strict=False):
        runtime.teach(frame, label)
    runtime.undo_lesson()
    runtime.forget("b")
    expected = runtime.step(frames[0])
    runtime.save_state(tmp_path / "python.bfstate")
    seen = node("""
        const all = readFileSync("frames"), frame = (index) => all.subarray(784 * index, 784 * (index + 1));
        const runtime = await Runtime.open();
        const taught = [" tasse  à thé", runtime.labels[3].toUpperCase(), null, "b", "c"];
        taught.forEach((label, i) => runtime.teach(frame(i), label));
        runtime.undoLesson();
        runtime.forget("b");
        const logits = [...runtime.step(frame(0))], { labels, lessons, fingerprint, recognised } = runtime;
        const resumed = await Runtime.open(undefined, { state: "python.bfstate" });
        assert.deepEqual(resumed.predict(frame(7)), runtime.predict(frame(7)));
        writeFileSync("node.bfstate", runtime.stateBytes());
        const answer = labels[logits.indexOf(Math.max(...logits))];
        assert.deepEqual(labels.filter((label) => runtime.spotCheck(frame(0), label)), [answer]);
        writeFileSync("node.bfr", runtime.reportBytes("café"));
        runtime.reset();
        assert.deepEqual([runtime.lessons, runtime.labels.length], [[], 10]);
        console.log(JSON.stringify([logits, labels, lessons, fingerprint, recognised]));
    """)
    taught = ["tasse à thé", runtime.labels[3], None]
    assert seen == [expected.tolist(), list(runtime.labels), taught, runtime.fingerprint, runtime.recognised]
    assert (tmp_path / "node.bfstate").read_bytes() == runtime.state_bytes()
    report = decode_report((tmp_path / "node.bfr").read_bytes())
    assert report.device == "café" and abs(report.written_ms / 1000 - time.time()) < 600


def test_visits_are_those_of_python(node, tmp_path, model_path, fashion):
    first, second = fashion.held_out.images[:2]
    frames = np.stack([first] * 4 + [0 * first] * 9 + [second] * 5)
    frames.tofile(tmp_path / "frames")
    seen = node("""
        const runtime = await Runtime.open(), all = readFileSync("frames"), visits = [];
        for (let at = 0; at <= all.length; at += 784) {
          if (at < all.length) runtime.step(all.subarray(at, at + 784));
          else runtime.endVisit();
          if (runtime.finishedVisit) visits.push(runtime.finishedVisit);
        }
        console.log(JSON.stringify(visits));
    """)
    assert len(seen) == 2 and seen == [visit._asdict() for visit in Runtime(model_path).visits(frames)]


def test_bad_input_is_named_and_changes_nothing(node):
    node("""
        await assert.rejects(Runtime.open(new Uint8Array(99)), /not a bitfleet file/);
        await assert.rejects(Runtime.open(undefined, { method: "tnet" }), /one of source, /);
        const runtime = await Runtime.open(), frame = new Uint8Array(784).map((_, i) => i * i);
        runtime.teach(frame, "mug");
        const before = runtime.stateBytes();
        const wrongSize = { data: frame, width: 9, height: 9 };
        for (const bad of [undefined, [], new Uint8Array(783), new Float32Array(784), wrongSize])
          assert.throws(() => runtime.step(bad), TypeError);
        for (const label of [undefined, 3, "a\\0b"])
          assert.throws(() => runtime.teach(frame, label), TypeError);
        for (const label of ["", "x".repeat(500)])
          assert.throws(() => runtime.teach(frame, label), /cannot teach/);
        assert.throws(() => runtime.forget("no such class"), /cannot forget/);
        assert.throws(() => runtime.loadState(before.slice(0, -4)), /damaged/);
        assert.deepEqual(runtime.stateBytes(), before);
    """)


def test_the_types_name_what_the_module_has(node, folder):
    members = node("""
        const own = [...Object.getOwnPropertyNames(Runtime.prototype), ...Object.keys(await Runtime.open())];
        console.log(JSON.stringify(own.filter((name) => name !== "constructor")));
    """)
    typed = (folder / "bitfleet.d.ts").read_text().partition("export class Runtime")[2]
    assert sorted(re.findall(r"^  (?:readonly )?(\w+)[(:]", typed, re.MULTILINE)) == sorted(members)


def test_the_folder_is_small_and_holds_no_path(folder, model_path):
    assert (folder / "bitfleet.wasm").stat().st_size < 400_000
    for path in folder.iterdir():
        assert not re.search(rb"https?://\w|" + re.escape(bytes(model_path.parent)), path.read_bytes()), path
        assert bytes(web_engine.EXPORTER) not in path.read_bytes()


def test_an_engine_that_answers_otherwise_is_not_written(node, model_path, tmp_path, monkeypatch):
    monkeypatch.setattr(web_export, "_CHECK", web_export._CHECK.replace("+ size)", "+ size).reverse()"))
    with pytest.raises(BitfleetError, match="not the native runtime's"):
        web_export.export_web(model_path, tmp_path / "site")
    assert not (tmp_path / "site").exists()


def test_without_an_engine_or_zig_the_remedy_is_named(monkeypatch):
    monkeypatch.setattr(web_export, "engine_name", lambda: "engine-of-other-sources.wasm")
    monkeypatch.setattr(web_export, "find_zig", lambda: None)
    with pytest.raises(BitfleetError, match="pip install ziglang"):
        web_export.engine()
