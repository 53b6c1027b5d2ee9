"""A model of either family, to and from its .bfm file."""

from bitfleet.files import StrPath, write_atomically
from bitfleet.model import Architecture, Model, model_file
from bitfleet.model.container import BINARY_BODY, MAGIC, ModelReader, decoding, name_of, read_sealed
from bitfleet.ordinary import OrdinaryArchitecture, OrdinaryModel, released_files
from bitfleet.ordinary import model_file as ordinary_file

AnyModel = Model | OrdinaryModel
AnyArchitecture = Architecture | OrdinaryArchitecture
ModelSource = StrPath | bytes | AnyModel
MODEL_MAGICS = (MAGIC, released_files.MODEL_MAGIC)


def load_model(source: ModelSource) -> AnyModel:
    if isinstance(source, AnyModel):
        return source
    content = read_sealed(source, MODEL_MAGICS)
    with decoding(name_of(source, "model")):
        if content.startswith(released_files.MODEL_MAGIC):
            return ordinary_file.decode_released(content)
        reader = ModelReader(content)
        return (model_file if reader.header.body == BINARY_BODY else ordinary_file).decode_model(reader)


def encode_model(model: AnyModel) -> bytes:
    return model_file.encode_model(model) if isinstance(model, Model) else ordinary_file.encode_model(model)


def save_model(model: AnyModel, path: StrPath) -> None:
    write_atomically(path, encode_model(model))


def fingerprint(model: AnyModel) -> int:
    """What ties saved states and reports to their model. Labels, metadata, fit and lessons are left out."""
    return model_file.fingerprint(model) if isinstance(model, Model) else ordinary_file.fingerprint(model)
