"""Test-time adaptation methods in torch, for any image classifier.

These are the references that the C core is tested against. Importing the package does not import
torch; calling `adapt` does.
"""

from bitfleet.adaptation.registry import METHODS, adapt, adapt_subnet

__all__ = ["METHODS", "adapt", "adapt_subnet"]
