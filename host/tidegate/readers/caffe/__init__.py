"""A ``.caffemodel`` with its ``.prototxt`` beside it, read without Caffe."""

import json
from pathlib import Path

from google.protobuf.message import DecodeError
from google.protobuf.text_format import ParseError

from tidegate.graph.translation import Translation
from tidegate.readers.caffe import layers, schema
from tidegate.readers.limits import MAX_TEXT_BYTES, read_bytes, reading
from tidegate_hdl.errors import ModelFileError


def translate(path: Path) -> Translation:
    """``path`` is either of the two files."""
    if path.suffix.lower() == ".prototxt":
        text, binary = path, _beside(path, ".caffemodel")
    else:
        text, binary = _beside(path, ".prototxt"), path
    with reading(binary, "Caffe weights", DecodeError):
        weights = schema.parse_weights(read_bytes(binary))
    with reading(text, "Caffe prototxt", ParseError):
        content = read_bytes(text, MAX_TEXT_BYTES)
        source = content.decode(json.detect_encoding(content), "replace")  # comments may be in any
        return layers.translate_net(schema.parse_net(source, layers.LAYERS), weights)


def _beside(path: Path, suffix: str) -> Path:
    """The other file: that of the same name, or ``deploy.prototxt`` as Caffe's users call it."""
    names = [path.with_suffix(suffix)]
    if suffix == ".prototxt":
        names.append(path.with_name("deploy.prototxt"))
    for other in names:
        if other.is_file():
            # A store of links, such as a download cache, keeps both files in one folder.
            if other.resolve().parent not in (path.parent.resolve(), path.resolve().parent):
                raise ModelFileError(f"{other}: links to a file outside the model's folder")
            return other
    raise ModelFileError(f"{path}: expected {' or '.join(n.name for n in names)} beside it")
