"""The options of `bitfleet evaluate` that say how its stream of frames is made."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from bitfleet.evaluation import Protocol

Text = str | None


@dataclass(frozen=True)
class StreamOptions:
    corruptions: Annotated[
        Text, typer.Option(help="Names between commas; all and clean too. Default: all; clean with --teach.")
    ] = None
    severity: Annotated[float, typer.Option(help="Above 0, up to 5.")] = 5
    images: Annotated[
        Text, typer.Option(help="Scored frames for each corruption. Default: the whole split.")
    ] = None
    order: Annotated[
        Text,
        typer.Option(
            help="shuffled, class-runs, still, mixed or recorded. Default: shuffled; recorded for a video."
        ),
    ] = None
    run_length: Annotated[Text, typer.Option(help="Frames of one class (50) or still scene (100).")] = None
    idle: Annotated[str, typer.Option(help="The share of frames that show nothing, such as 90%.")] = "0%"
    idle_kinds: Annotated[
        Text, typer.Option(help="Any of flat, dark, noisy, textured, moving and flickering, between commas.")
    ] = None
    visit: Annotated[Text, typer.Option(help="Frames of objects in a row, between idle ones.")] = None
    unknown: Annotated[str, typer.Option(help="The share of frames with an object of no known class.")] = "0%"
    unknown_data: Annotated[Text, typer.Option(help="Photos of such objects. Default: drawn shapes.")] = None
    split: Annotated[str, typer.Option(help="test, or held-out for tuning.")] = "test"
    reset: Annotated[bool, typer.Option("--reset", help="Reset each method before each corruption.")] = False
    teach: Annotated[
        int, typer.Option(min=0, help="Also score each method after this many lessons a class from --data.")
    ] = 0
    seed: int = 0
    ccc: Annotated[Text, typer.Option(help="Run a CCC-style drifting stream of this many frames.")] = None
    ccc_accuracy: Annotated[Text, typer.Option(help="The unadapted accuracy it aims at, such as 40%.")] = None
    ccc_speed: Annotated[str, typer.Option(help="Frames between its changes.")] = "1000"

    def protocol(self, data: str | None) -> "Protocol":
        from bitfleet.config.units import COUNT, FRACTION
        from bitfleet.data import CLEAN, CORRUPTIONS, IDLE_KINDS
        from bitfleet.evaluation import Protocol
        from bitfleet.evaluation.eval_data import is_footage

        def count(text: str | None) -> int | None:
            return None if text is None else COUNT.parse(text)

        order = self.order or ("recorded" if data and is_footage(data) else "shuffled")
        order = order.lower().replace("_", "-")
        typed = (
            (self.corruptions or (CLEAN if order == "recorded" or self.teach else "all")).lower().split(",")
        )
        names = [name for text in typed for name in (CORRUPTIONS if text.strip() == "all" else [text])]
        return Protocol(
            corruptions=names,
            severity=self.severity,
            images=count(self.images),
            order=order,
            run_length=count(self.run_length),
            split=self.split.lower().replace("_", "-"),
            reset=self.reset,
            seed=self.seed,
            ccc_frames=count(self.ccc),
            ccc_accuracy=None if self.ccc_accuracy is None else FRACTION.parse(self.ccc_accuracy),
            ccc_speed=COUNT.parse(self.ccc_speed),
            idle=FRACTION.parse(self.idle),
            idle_kinds=tuple((self.idle_kinds or "").lower().replace(",", " ").split()) or IDLE_KINDS,
            visit=count(self.visit),
            unknown=FRACTION.parse(self.unknown),
            unknown_data=self.unknown_data,
            teach=self.teach,
        )


def with_stream_options(command: Callable[..., None]) -> Callable[..., None]:
    """Shows typer each field as an option, and hands the command all of them as its first argument."""
    fields = inspect.signature(StreamOptions).parameters

    @functools.wraps(command)
    def gathering(**options: Any) -> None:
        command(StreamOptions(**{name: options.pop(name) for name in fields}), **options)

    _, *own = inspect.signature(command).parameters.values()
    gathering.__signature__ = inspect.Signature([*own, *fields.values()])  # type: ignore[attr-defined]
    gathering.__annotations__ = command.__annotations__ | StreamOptions.__annotations__
    return gathering
