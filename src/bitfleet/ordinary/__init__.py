"""Ordinary networks, such as MobileNet and ResNet: their layers, their outline and their file.

Importing this package loads neither onnx nor ONNX Runtime.
"""

from bitfleet.ordinary.model import OrdinaryArchitecture, OrdinaryModel

__all__ = ["OrdinaryArchitecture", "OrdinaryModel"]
