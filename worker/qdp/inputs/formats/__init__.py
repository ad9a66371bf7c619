"""Telling the input formats apart. Each format is a `Table` in its own module, which loads on first use."""

import importlib
import re

from qdp.advice import conversions
from qdp.errors import InputError
from qdp.inputs.base import Table
from qdp.inputs.formats import streams
from qdp.spec.input import Input
from qdp.storage.base import Entry, PinnedFile, Store
from qdp.storage.listing import named_format

_GZIP = b"\x1f\x8b"
#: Each entry has a pattern for a file's first bytes, the words for such a file in an error, and the formats
#: that start with those bytes.
_SIGNATURES: tuple[tuple[bytes, str, list[str]], ...] = (
    (b"PAR1", "Parquet", ["parquet"]),
    (b"ARROW1|\xff{4}", "an Arrow file or stream", ["arrow"]),
    (b"\x93NUMPY", "a .npy file", ["npy"]),
    (b"\x89HDF\r\n\x1a\n", "HDF5", ["hdf5"]),
    (b"PK\x03\x04", "a zip archive, such as .npz, .pt or a workbook", ["npz", "torch"]),
    (b"\\(\xb5/\xfd|\xfd7zXZ\0|BZh[1-9]1AY", "compressed with Zstandard, xz or bzip2", []),
    (b"\xd0\xcf\x11\xe0", "an Excel workbook", []),
    (b"FEA1", "Feather version 1", []),
    (b"version https://git-lfs", "a Git LFS pointer, and not the file itself", []),
    (b"(?i)<!doctype|<html", "a web page", []),
    (b"<\\?xml", "XML", []),
)
#: These formats need not start with fixed bytes. HDF5's signature may come after a block of the user's data,
#: and old Arrow streams have no signature.
_UNSIGNED = ("csv", "jsonl", "safetensors", "tensorproto", "hdf5", "arrow")


def open_table(store: Store, entry: Entry, wanted: Input, format: str | None = None) -> tuple[Table, str]:
    file = PinnedFile(store, entry)
    file.hold(0, entry.size if entry.size <= streams.SMALL_FILE_BYTES else 0)
    format = format or _detect(file, store)
    module = importlib.import_module(f"{__name__}.{format}")
    return getattr(module, f"{format.title()}Table")(file, wanted), format


def _detect(file: PinnedFile, store: Store) -> str:
    """The file's format, judged by its name and its first bytes, which must agree."""
    start, key, place = bytes(file.read_at(0, 32)), file.entry.key, file.place
    named, zipped = named_format(key), key.lower().endswith(".gz")
    if not start:
        if named in ("csv", "jsonl") and not zipped and store.stat(key):
            return named
        raise InputError(f"{place}: the file is empty, so it was cut short, or is a broken link.")
    meaning, formats = next(((m, f) for magic, m, f in _SIGNATURES if re.match(magic, start)), (None, []))
    if zipped != start.startswith(_GZIP):
        problem = "not gzipped" if zipped else "gzipped. If it is CSV or JSON Lines, add .gz to its name"
        raise InputError(f"{place}{' is not what its name says' * (zipped or bool(named))}: it is {problem}.")
    if named == "torch" and start.startswith(b"\x80"):
        raise InputError(f"{place} is a bare pickle, which is never read. Save it with torch.save.")
    if zipped or (not meaning and named in (None, *_UNSIGNED)):
        start = start if named else bytes(streams.text_stream(file).read_at(0, 4096))
        conversions.check_bytes(place, start)
        # Look for JSON's first character, behind any byte-order mark and in any encoding.
        text = "jsonl" if re.match(rb"[\0\s\xbb\xbf\xef\xfe\xff]*[\[{]", start) else "csv"
        return named or ("safetensors" if start[5:9] == b"\0\0\0{" else text)
    if named in formats or (not named and len(formats) == 1):
        return named or formats[0]
    if not named:
        raise InputError(f"{place} is {meaning}. Save it as CSV or Parquet, or give it its format's suffix.")
    found = f"it is {meaning}" if meaning else f"it does not start as a {named} file does"
    raise InputError(f"{place} is not what its name says: {found}.")
