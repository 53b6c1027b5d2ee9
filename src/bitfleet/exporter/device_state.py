"""What an export takes over from a device's saved state."""

from dataclasses import replace

from bitfleet.files import StrPath
from bitfleet.model import Model
from bitfleet.model.prior_rule import head_scale, with_logits_scaled
from bitfleet.model_files import AnyModel, ModelSource, load_model
from bitfleet.runtime import Runtime


def starting_model(
    model: ModelSource, state: StrPath | bytes | None, last_condition: bool = False
) -> AnyModel:
    """The model with the parameters that the device has trained, and its lessons.

    Its statistics stay the source's unless `last_condition` asks for the device's. Those fit only what the
    camera saw last, and a state that was saved at night would make a model that fails by day.
    """
    if state is None:
        return load_model(model)
    device = Runtime.from_state(model, state)
    if last_condition:
        return device.adapted_model()
    return device.with_own_lessons(_with_trained_parameters(device.model, device.untaught_model()))


def _with_trained_parameters(source: AnyModel, adapted: AnyModel) -> AnyModel:
    if not (isinstance(source, Model) and isinstance(adapted, Model)):
        return source
    pairs = zip(source.norms, adapted.norms, strict=True)
    norms = tuple(replace(norm, gamma=trained.gamma, beta=trained.beta) for norm, trained in pairs)
    known = source.recogniser
    if known is not None:  # its thresholds are stored in the head's units, and the device kept the source's
        known = with_logits_scaled(known, head_scale(source) / head_scale(adapted))
    return replace(adapted, norms=norms, recogniser=known)
