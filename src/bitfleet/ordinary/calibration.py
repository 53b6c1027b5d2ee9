"""Moved to `bitfleet.runtime.ordinary_calibration`."""

from bitfleet.runtime.ordinary_calibration import calibrated_model

__all__ = ["calibrated_model"]
