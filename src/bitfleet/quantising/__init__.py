"""From a float network and some of its photos to the int8 network that the C library runs."""

from bitfleet.quantising.quantiser import quantise, rounded_tensors

__all__ = ["quantise", "rounded_tensors"]
