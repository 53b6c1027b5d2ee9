"""A static folder for browsers and node: the library in WebAssembly, its module, the model and a page."""

import hashlib
import json
import shutil
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from bitfleet.data.cache_folder import cache_folder
from bitfleet.device_profiles.int8_profiler import make_int8_plan
from bitfleet.device_profiles.probe_plan import encode_plan, make_plan
from bitfleet.errors import BitfleetError
from bitfleet.exporter.c_check import check_frames, failure
from bitfleet.exporter.c_export import kept_note
from bitfleet.exporter.device_state import starting_model
from bitfleet.exporter.graph_export import paths_among, require_format
from bitfleet.exporter.metadata import describe
from bitfleet.exporter.web_engine import EXPORTER, PAGE, compile_engine, engine_name, find_zig
from bitfleet.files import StrPath, write_atomically
from bitfleet.method_reference import DEFAULT_METHOD
from bitfleet.model_files import AnyModel, ModelSource, encode_model
from bitfleet.outputs import FolderKind, claim_output
from bitfleet.runtime import Runtime

WEB_FOLDER = FolderKind("an earlier web export", "export.json", "bitfleet web export 1")
_CHECK = """
import { readFileSync } from "node:fs";
import { Runtime } from "./bitfleet.js";
const runtime = await Runtime.open("model.bfm", { method: process.argv[2] });
const frames = readFileSync("frames"), size = runtime.image.length;
for (let at = 0; at < frames.length; at += size)
  process.stdout.write(new Uint8Array(runtime.step(frames.subarray(at, at + size)).buffer));
"""


def engine() -> bytes:
    """The one that the installation built or, if the C has changed since, one that is built now."""
    name = engine_name()
    for path in (EXPORTER / name, cache_folder() / name):
        if path.is_file():
            return path.read_bytes()
    if not (zig := find_zig()):
        raise BitfleetError(
            "this installation has no WebAssembly engine, and building one needs Zig: pip install ziglang, "
            "or put zig on the PATH. A web export from any other computer works here too"
        )
    print("Compiling the WebAssembly engine, which happens once.", file=sys.stderr)
    with tempfile.TemporaryDirectory() as scratch:
        if problem := compile_engine(zig, Path(scratch, name)):
            raise BitfleetError(f"could not build the WebAssembly engine: {problem}")
        built = Path(scratch, name).read_bytes()
    write_atomically(cache_folder() / name, built)
    return built


def web_files(model: AnyModel, method: str, title: str) -> dict[str, bytes]:
    """The folder, by file name."""
    require_format(model, "web")
    model_file = encode_model(replace(model, metadata={}))
    method = Runtime(model_file, method).method  # which refuses one that the model cannot run
    files = {path.name: path.read_bytes() for path in sorted(PAGE.iterdir())}
    plan = np.array(encode_plan([*make_plan(), *make_int8_plan(for_a_board=True)]), "<u2").tobytes()
    files |= {"bitfleet.wasm": engine(), "model.bfm": model_file, "probe-plan.bin": plan}
    key = f"{hashlib.sha256(model_file).hexdigest()[:16]} {method}"  # under which a browser keeps its state
    site = {"title": title, "method": method, "key": key, "files": list(files)}
    # The page does not list the first classes if they only stand for all that has not been taught.
    site |= {
        "placeholders": model.metadata.get("placeholders", 0),
        "credit": model.metadata.get("credit", ""),
    }
    return files | {"site.json": json.dumps(site, indent=2).encode()}


def check_in_node(files: dict[str, bytes], runtime: Runtime) -> str:
    """Raise unless `files` compute what the fresh `runtime` does. Returns what was checked."""
    node = shutil.which("node")
    version = subprocess.run([node, "--version"], capture_output=True, text=True).stdout if node else ""
    if not node or int(version[1:].partition(".")[0] or 0) < 18:
        return "Not run: the check needs node 18 or later. The page does not."
    frames = check_frames(runtime)
    with tempfile.TemporaryDirectory() as folder:
        for name, content in (files | {"check.js": _CHECK.encode(), "frames": frames.tobytes()}).items():
            Path(folder, name).write_bytes(content)
        result = subprocess.run([node, "check.js", runtime.method], cwd=folder, capture_output=True)
    if result.returncode:
        raise failure(f"node said {' '.join(result.stderr.decode(errors='replace').split())[-400:]}")
    if result.stdout != runtime.run(frames).tobytes():
        raise failure("its logits are not the native runtime's. This is a fault in bitfleet")
    return f"Run in node beside the native runtime: {len(frames)} frames give its logits bit for bit."


def export_web(
    model: ModelSource,
    out: StrPath,
    method: str = DEFAULT_METHOD,
    *,
    state: StrPath | bytes | None = None,
    last_condition: bool = False,
    overwrite: bool = False,
) -> str:
    """Write the folder `out`, once it has passed its check. Returns what was checked."""
    with claim_output(out, WEB_FOLDER, inputs=paths_among(model, state), overwrite=overwrite) as output:
        title = next((Path(path).stem for path in paths_among(model)), "model")
        files = web_files(starting_model(model, state, last_condition), method, title)
        runtime = Runtime(files["model.bfm"], method)
        checked = check_in_node(files, runtime)
        kept = output.write_folder(files, describe(runtime.model) | {"method": runtime.method})
    advice = "Serve the folder over HTTPS, or on localhost: a camera works nowhere else."
    return "\n".join([checked, advice, *kept_note(kept)])
