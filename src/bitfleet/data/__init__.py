"""Data sets, corruptions and streams."""

from bitfleet.data.backdrops import IDLE_KINDS
from bitfleet.data.corruptions import CLEAN, CORRUPTIONS, GENERATOR_VERSION, VALIDATION_CORRUPTIONS, corrupt
from bitfleet.data.dataset import DATASET_NAMES, FITS, UNLABELLED, Dataset, Fit, Shape, Split, align_labels
from bitfleet.data.description import describe_dataset
from bitfleet.data.frames import Frame, FrameSource
from bitfleet.data.images import PREPROCESSING, load_image
from bitfleet.data.listing import list_images
from bitfleet.data.loading import is_photo_folder, load_dataset, load_datasets
from bitfleet.data.recordings import Recording, load_recording
from bitfleet.data.scene import Content, Scene
from bitfleet.data.schedules import Domain, Schedule, Span
from bitfleet.data.streams import ORDERS, Chunk, Stream
from bitfleet.data.training_record import own_data, seen_in_training, seen_in_training_note

__all__ = [
    "CLEAN",
    "CORRUPTIONS",
    "DATASET_NAMES",
    "FITS",
    "GENERATOR_VERSION",
    "IDLE_KINDS",
    "ORDERS",
    "PREPROCESSING",
    "UNLABELLED",
    "VALIDATION_CORRUPTIONS",
    "Chunk",
    "Content",
    "Dataset",
    "Domain",
    "Fit",
    "Frame",
    "FrameSource",
    "Recording",
    "Scene",
    "Schedule",
    "Shape",
    "Span",
    "Split",
    "Stream",
    "align_labels",
    "corrupt",
    "describe_dataset",
    "is_photo_folder",
    "list_images",
    "load_dataset",
    "load_datasets",
    "load_image",
    "load_recording",
    "own_data",
    "seen_in_training",
    "seen_in_training_note",
]
