"""A Gradle library module: the C export's library and model, a JNI layer, and the Java classes over it."""

from pathlib import Path

from bitfleet.exporter.c_check import check_export
from bitfleet.exporter.c_export import CExport, kept_note
from bitfleet.exporter.c_sources import rendered
from bitfleet.exporter.device_state import starting_model
from bitfleet.exporter.graph_export import paths_among
from bitfleet.exporter.metadata import describe
from bitfleet.files import StrPath
from bitfleet.method_reference import DEFAULT_METHOD
from bitfleet.model_files import ModelSource
from bitfleet.outputs import FolderKind, claim_output

TEMPLATES = Path(__file__).with_name("android_templates")
ANDROID_FOLDER = FolderKind("an earlier Android export", "export.json", "bitfleet Android export 1")
_LIBRARY_FILES = ("core/", "bitfleet_model.", "CMakeLists.txt")  # not the programs and boards


def module_sources(export: CExport) -> dict[str, str]:
    library = {
        f"src/main/cpp/model/{name}": text
        for name, text in export.sources.items()
        if name.startswith(_LIBRARY_FILES)
    }
    return rendered(TEMPLATES, describe(export.runtime.model) | {"method": export.runtime.method}) | library


def export_android(
    model: ModelSource,
    out: StrPath,
    method: str = DEFAULT_METHOD,
    *,
    state: StrPath | bytes | None = None,
    last_condition: bool = False,
    overwrite: bool = False,
) -> str:
    """Write the folder `out`, once its C has passed the check. Returns what was checked."""
    with claim_output(out, ANDROID_FOLDER, inputs=paths_among(model, state), overwrite=overwrite) as output:
        export = CExport(starting_model(model, state, last_condition), method)
        checked = check_export(export.sources, export.runtime, export.memory)
        kept = output.write_folder(
            module_sources(export), describe(export.runtime.model) | {"method": method}
        )
    advice = "The check covered its C library and model, not Gradle. README.md says how to add it to an app."
    return "\n".join([checked, advice, *kept_note(kept)])
