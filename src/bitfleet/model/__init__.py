"""Architectures, operation counts, and the model and supernet files."""

from bitfleet.model.architecture import Architecture, Block, Layer, Shape, Stem
from bitfleet.model.network import CONTRAST_FLOOR, MEAN_GAIN, NORM_EPSILON, Adapter, Model, Norm
from bitfleet.model.random_weights import random_model, random_supernet
from bitfleet.model.space import SearchSpace, Stage
from bitfleet.model.supernet import Supernet
from bitfleet.model.supernet_file import bundled_supernets, load_supernet, save_supernet, supernet_path

__all__ = [
    "CONTRAST_FLOOR",
    "MEAN_GAIN",
    "NORM_EPSILON",
    "Adapter",
    "Architecture",
    "Block",
    "Layer",
    "Model",
    "Norm",
    "SearchSpace",
    "Shape",
    "Stage",
    "Stem",
    "Supernet",
    "bundled_supernets",
    "load_supernet",
    "random_model",
    "random_supernet",
    "save_supernet",
    "supernet_path",
]
