"""What a reflux did, for a terminal."""

from collections.abc import Iterator

from bitfleet.fleet.reflux.update import RefluxResult
from bitfleet.model_files import AnyModel
from bitfleet.page.figures import percent, plural
from bitfleet.runtime.heads import taught_lessons

POORLY_EXPLAINED = 0.6


def reflux_lines(result: RefluxResult, first: AnyModel) -> Iterator[str]:
    for clone in result.clones:
        yield (
            f"Cloned for {plural(len(clone.devices), 'device')}, {percent(clone.share, 0)} of the fleet: "
            f"{', '.join(clone.causes)}. That explains {percent(clone.explained, 0)} of their shift."
        )
    yield from result.skipped
    if result.skipped or any(clone.explained < POORLY_EXPLAINED for clone in result.clones):
        yield "What no clone explains needs labels: label some of those devices' frames, and give --frames."
    if result.trained:
        yield f"Trained for {plural(result.steps, 'step')} on {result.images}."
        yield f"{result.measure}, adapting:"
        for name in ("clean", "cloned", "site"):
            old, new = getattr(result.before, name), getattr(result.after, name)
            if old is not None and new is not None:
                yield f"  {name:<7}{percent(old)} -> {percent(new)}"
    yield f"{'Kept the update' if result.kept else 'No update'}: {result.reason}."
    if result.kept:
        own = f", and neither do the {taught_lessons(first):,} in the first model" * bool(
            taught_lessons(first)
        )
        yield f"Its features are new, so the devices' states and lessons do not carry over{own}."
