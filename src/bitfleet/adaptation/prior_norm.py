"""`prior-norm` on a torch model. This measures and maps for the rule in `method_reference.prior_norm`."""

from dataclasses import fields, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from bitfleet.adaptation import settings
from bitfleet.adaptation.first_release import average_as_condition, has_single_average
from bitfleet.adaptation.moments import MomentMeter
from bitfleet.adaptation.network import Network
from bitfleet.adaptation.source_data import SourceData
from bitfleet.adaptation.state_file import State
from bitfleet.adaptation.statistics import Statistics
from bitfleet.adaptation.statistics_method import StatisticsMethod
from bitfleet.errors import BitfleetError
from bitfleet.method_reference import prior_norm as rule
from bitfleet.method_reference.constants import RULE
from bitfleet.method_reference.tables import DAMPINGS, Moments, RuleTables


class PriorStatistics(Statistics):
    """Maps each adapted BatchNorm's input back to the source, and leaves the layer as it was trained."""

    def __init__(self, network: Network, state: State, settings: Any, source: SourceData) -> None:
        super().__init__(network, state, settings, source)
        # Tables made from a shuffling loader differ from run to run, so a state must carry its own.
        self._saves_tables = not source.is_calibrated
        self.calibration = source.calibration()
        self.meter = MomentMeter(network, self.calibration.norms)
        self._mapping: Tensor | None = None  # scale and offset [2, N, C], unless they change nothing

    @classmethod
    def suits(cls, network: Network, source: SourceData) -> bool:
        if network.batch_norms and not source.has_batches and not source.is_calibrated:
            raise BitfleetError(
                "prior-norm must know what the model's own images look like: give source=, a few hundred of "
                "them as (images, labels) batches. ema-norm needs none, but is unsafe unless the classes are "
                "well mixed and the model's BatchNorm statistics come from such images"
            )
        if network.called_norms and not source.can_calibrate:
            raise BitfleetError(
                "prior-norm cannot adapt this model: it needs a BatchNorm that runs once for each image, on "
                "a feature map of more than one pixel. ema-norm takes any BatchNorm"
            )
        return source.can_calibrate

    def start(self) -> None:
        arrays = {
            f"conditions.{name}": array
            for name, array in rule.State.start(self.calibration.tables).arrays().items()
        }
        if self._saves_tables:
            arrays |= {f"tables.{name}": array for name, array in _arrays(self.calibration.tables).items()}
        self.state.update({key: torch.tensor(array) for key, array in arrays.items()})
        self.resume()

    def migrate(self, saved: State) -> None:
        for key in [key for key in saved if key.startswith("conditions.") and key not in self.state]:
            del saved[key]  # the second release kept more
        if has_single_average(saved):
            average_as_condition(saved, self.network, self.meter.spans, self.tables, self.rule_state)
            saved.update(
                {key: held for key, held in self.state.items() if key.startswith(("conditions.", "tables."))}
            )

    def resume(self) -> None:
        self.rule_state = rule.State(**self._views("conditions."))
        self.tables = _with_arrays(self.calibration.tables, self._views("tables."))
        self.network.at_norm = self._at_norm

    def update(self, frame: Tensor, logits: Tensor) -> None:
        self.verdict, self.saw_something = None, False
        if logits.isfinite().all():
            moments = self.tables.whitened(Moments(*(part[0] for part in self.meter.moments())))
            scores = logits[0].detach().cpu().numpy()
            self.verdict = rule.learn(self.tables, self.rule_state, moments, scores, self.settings.rate)
            self.saw_something = bool(rule.presence(self.tables, moments) > 0)
            # Only a state of the first release has moved these.
            share = self.settings.rate * self.verdict.distinct
            self.track("statistics.mean", self.network.source_mean, share)
            self.track("statistics.variance", self.network.source_variance, share)

    def constant_bytes(self) -> int:
        return 0 if self._saves_tables else sum(array.nbytes for array in _arrays(self.tables).values())

    def _views(self, prefix: str) -> dict[str, Any]:
        """Arrays that share the state's memory."""
        return {
            key.removeprefix(prefix): held.numpy()
            for key, held in self.state.items()
            if key.startswith(prefix)
        }

    def _at_norm(self, index: int, values: Tensor, observing: bool) -> Tensor:
        span = self.meter.spans.get(index)
        if span is None:
            return values
        if observing or span.start == 0:
            self.meter.take(span, values)
        if span.start == 0:
            self._mapping = self._route(self.meter.moments())
        if self._mapping is None:
            return values
        scale, offset = self._mapping[:, :, span].view(2, *values.shape[:2], *[1] * (values.ndim - 2))
        return torch.addcmul(offset, values, scale).to(values.dtype)

    def _route(self, moments: Moments) -> Tensor | None:
        """Each image takes the correction of its own condition, which the first tensor tells."""
        tables = self.tables
        signatures = rule.signature_of(tables, tables.whitened(moments))
        corrections = [rule.correction(tables, self.rule_state, each) for each in signatures]
        shift, stretch = np.array(corrections, np.float32).swapaxes(0, 1)
        if not shift.any() and (stretch == 1).all():
            return None
        return torch.from_numpy(np.stack(tables.mapping(shift, stretch))).to(self.network.device)


def _arrays(tables: RuleTables) -> dict[str, Any]:
    parts = ((part, field.name) for part in (tables, tables.recogniser) for field in fields(part))
    return {
        name: np.asarray(getattr(part, name))
        for part, name in parts
        if name not in ("widths", "recogniser", *DAMPINGS)
    }


def _with_arrays(tables: RuleTables, arrays: dict[str, Any]) -> RuleTables:
    def filled(part: Any) -> Any:
        names = (field.name for field in fields(part) if field.name in arrays)
        return replace(
            part, **{name: arrays[name] if arrays[name].ndim else float(arrays[name]) for name in names}
        )

    return replace(filled(tables), recogniser=filled(tables.recogniser))


class PriorNorm(StatisticsMethod):
    name = "prior-norm"
    Rule = PriorStatistics

    class Settings(settings.Settings):
        rate: settings.Share = RULE.RATE
