"""Training a search's winner on its own. Only this part of search needs torch."""

from dataclasses import replace

from bitfleet.data import Dataset, align_labels
from bitfleet.device_profiles import DeviceProfile
from bitfleet.model import Architecture
from bitfleet.search.scorer import Scorer
from bitfleet.search.searching import SearchResult, take
from bitfleet.training.schedule import Report
from bitfleet.training.training import TrainingSettings, train_subnet


def trained_alone(
    result: SearchResult,
    scorer: Scorer,
    dataset: Dataset,
    profile: DeviceProfile,
    method: str,
    settings: TrainingSettings,
    report: Report | None = None,
) -> tuple[SearchResult, str]:
    """The result after training on `dataset`, if that raises the held-out score, and a line that says so."""
    architecture = result.model.architecture
    if not isinstance(architecture, Architecture):
        return result, "none: the winner shares no weights, and was fine-tuned by `train`"
    dataset = align_labels(dataset, scorer.supernet.labels)
    supernet = train_subnet(scorer.supernet, architecture, dataset, settings, report)
    after = take(Scorer(supernet, scorer.dataset, scorer.seed), architecture, profile, result.budget, method)
    old, new = scorer.trial(architecture, method), after.trial
    change = f"clean {old.clean:.1%} -> {new.clean:.1%}, shifted {old.shifted:.1%} -> {new.shifted:.1%}"
    if new.clean + new.shifted <= old.clean + old.shifted:
        return result, f"discarded, as it did not help: {change}"
    winner = result.finalists[0]._replace(accuracy=new.clean, shifted=new.shifted)
    return replace(result, model=after.model, trial=new, finalists=[winner, *result.finalists[1:]]), change
