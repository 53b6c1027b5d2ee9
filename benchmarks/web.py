"""A frame's time in node: the web export, adapting, beside ONNX Runtime Web predicting with the same network.

Usage: python benchmarks/web.py FOLDER [MODEL.bfm ...], after `npm install --prefix FOLDER onnxruntime-web`

With no model it times that of `bitfleet live`. An int8 model is compared with its float and its int8 graph.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from bitfleet.exporter import export_graph
from bitfleet.exporter.web_export import export_web
from bitfleet.live import STARTER
from bitfleet.model_files import load_model

TIMING = """
import { readdirSync } from "node:fs";
import { createRequire } from "node:module";
import { Runtime } from "./bitfleet.js";

const ort = createRequire(process.argv[2] + "/")("onnxruntime-web");
ort.env.wasm.numThreads = 1;
const runtime = await Runtime.open();
const image = runtime.image.map(() => 256 * Math.random());
const data = new Uint8Array(640 * 480 * 4).map(() => 256 * Math.random());
const contenders = {
  bitfleet: () => runtime.step(image),
  "bitfleet from 640 x 480": () => runtime.step({ data, width: 640, height: 480 }),
};
for (const file of readdirSync(".").filter((name) => name.endsWith(".onnx"))) {
  const session = await ort.InferenceSession.create(`./${file}`);
  const [{ name, type, shape }] = session.inputMetadata;
  const values = type === "float32" ? Float32Array.from(image, (level) => level / 255) : image;
  const input = new ort.Tensor(type, type === "int8" ? new Int8Array(image.buffer) : values, shape);
  contenders[`ONNX Runtime Web, ${file}`] = () => session.run({ [name]: input });
}
const times = Object.fromEntries(Object.keys(contenders).map((name) => [name, []]));
for (let round = 0; round < 150; round++) {
  for (const [name, run] of Object.entries(contenders)) {
    const start = performance.now();
    await run();
    if (round >= 50) times[name].push(performance.now() - start);
  }
}
for (const [name, all] of Object.entries(times))
  console.log(`  ${name}: ${all.sort((a, b) => a - b)[all.length / 2].toFixed(2)} ms`);
"""


def main(packages: str, *paths: str) -> None:
    for path in paths or [STARTER]:
        model = load_model(path)
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            export_web(model, folder)
            if getattr(model, "int8", None):
                export_graph(model, folder / "int8.onnx", "onnx", int8=True)
            export_graph(model, folder / "float.onnx", "onnx")
            engine = (folder / "bitfleet.wasm").stat().st_size
            print(f"{model.architecture}, with an engine of {engine:,} bytes", flush=True)
            (folder / "timing.js").write_text(TIMING)
            subprocess.run(["node", "timing.js", Path(packages).resolve()], cwd=folder, check=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
