"""Methods by corruptions, with memory and time, for a bitfleet model or a torch one."""

from bitfleet.evaluation.evaluate import Evaluation, evaluate
from bitfleet.evaluation.protocol import Protocol
from bitfleet.evaluation.results import MethodResult

__all__ = ["Evaluation", "MethodResult", "Protocol", "evaluate"]
