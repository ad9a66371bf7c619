"""Formats that we do not read. Each is refused by name, with a command that converts it and changes no value."""

import re
import shlex
from typing import NamedTuple

from qdp.errors import InputError, printable


class Conversion(NamedTuple):
    #: What the file is, and the libraries that `code` needs.
    what: str
    needs: str
    #: Python that converts the file `f`.
    code: str


LIBSVM = Conversion(
    "in the libsvm format",
    "scikit-learn",
    "import numpy, sklearn.datasets as d; x, y = d.load_svmlight_file(f, multilabel=True); "
    "y = [v[0] for v in y] if {*map(len, y)} == {1} else [*map(str, y)]; "
    'numpy.savez_compressed("converted.npz", x=x.toarray(), label=y)',
)
ARFF = Conversion(
    "in the ARFF format",
    "liac-arff and pandas",
    "import arff, pandas; a = arff.load(open(f)); "
    'pandas.DataFrame(a["data"], columns=[*dict(a["attributes"])]).to_parquet("converted.parquet")',
)
IDX = Conversion(
    "in MNIST's idx format",
    "NumPy",
    'import gzip, numpy as n; b = (gzip.open if f.endswith(".gz") else open)(f, "rb").read(); '
    'n.save("converted.npy", n.ndarray(n.ndarray(b[3], ">i4", b, 4), ">" + "Bb_hifd"[b[2] - 8], b, 4 + 4 * b[3]))',
)
MATLAB = Conversion(
    "a MATLAB file",
    "SciPy",
    'import numpy, scipy.io; numpy.savez("converted.npz", **{k: v.toarray() if hasattr(v, "toarray") else v '
    'for k, v in scipy.io.loadmat(f, squeeze_me=True).items() if k[0] != "_"})',
)
MATLAB_HDF5 = Conversion(
    "a MATLAB 7.3 file, whose matrices are stored transposed",
    "h5py",
    'import h5py, numpy; numpy.savez("converted.npz", '
    '**{k: v[()].T.squeeze() for k, v in h5py.File(f).items() if hasattr(v, "shape")})',
)
PANDAS_HDF5 = Conversion(
    "a table in pandas' own HDF5 layout",
    "pandas and PyTables",
    'import pandas; pandas.read_hdf(f).to_parquet("converted.parquet")',
)
JSON_DOCUMENT = Conversion(
    "not JSON Lines, which has one whole row on each line",
    "Python alone, if it is a list of rows or has `columns` and `data`",
    'import json; d = json.load(open(f, "rb")); '
    'rows = d if type(d) is list else [dict(zip(d["columns"], r)) for r in d["data"]]; '
    'print(*map(json.dumps, rows), sep=chr(10), file=open("converted.jsonl", "w"))',
)
_VECTOR_OF = r'lambda v: [*map(float, re.findall(r"[^][(){},;\s]+", re.sub("np.float..", "", v)))]'
VECTOR_LINES = Conversion(
    "a list of vectors written as text",
    "NumPy",
    f'import numpy, re; numpy.save("converted.npy", [*map({_VECTOR_OF}, (s for s in open(f) if s[0] == "["))])',
)

_LIBSVM_LINE = re.compile(r"[-+.,0-9e]*+([ \t]++(qid|[0-9]++):[-+.0-9eE]++)*+\s*+(#.*)?")
#: Unlike a pair of an index and a value, `10:30` may be a time of day.
_LIBSVM_PAIR = re.compile(r"(?<![^ \t])(?![0-9]{1,2}:[0-5][0-9](?![.0-9]))[0-9]++:")
_NUMBERED_CLASS = re.compile(r"""(?im)^[ \t]*@attribute.*[{,][ '"]*+[-+]?[0-9.]++[ '"]*+[,}]""")
_NUMBER = r"(?:np\.float..\()?[-+]?(?:[0-9.]++(?:[eE][-+]?[0-9]++)?|nan|inf)\)?"
#: A vector is two numbers or more in brackets, or eight or more without brackets.
_VECTOR = re.compile(
    rf"(?s)[\[({{][\[\s]*+{_NUMBER}[\[\],;\s]++{_NUMBER}.*(?<=[\])}}])|(?:{_NUMBER}[,; ]++){{7}}{_NUMBER}.*"
)


def refusal(place: str, conversion: Conversion, *arguments: str) -> InputError:
    what, needs, code = conversion
    command = shlex.join(["python", "-c", f"import sys; f = sys.argv[1]; {code}", place, *arguments])
    return InputError(
        printable(f"{place} is {what}. To convert it, with {needs}, run:") + f"\n  {printable(command)}"
    )


def vectors_refusal(place: str, column: str, cells: list[str], read: str) -> InputError:
    """The error for a column of vectors that are written as text, with a command that converts it.

    `read` is Python code that loads the file `f` as a DataFrame `t`.
    """
    _refuse_shortened(place, cells)
    conversion = Conversion(
        f"a table whose column {column!r} holds vectors written as text, and not lists of numbers. If they are not "
        "the features, keep the column, or name the features without it",
        "pandas",
        f"import json, pandas as p, pyarrow.parquet, re; {read}; c = sys.argv[2]; "
        f't[c] = t[c].map({_VECTOR_OF}, na_action="ignore"); t.to_parquet("converted.parquet")',
    )
    return refusal(place, conversion, column)


def _refuse_shortened(place: str, cells: list[str]) -> None:
    if any("..." in cell for cell in cells):
        raise InputError(
            f"{place} holds vectors written as text, which were shortened with `...`, so most values are lost. "
            "Save the data again as Parquet."
        )


def check_bytes(place: str, start: bytes) -> None:
    if start.startswith((b"MATLAB 5.0 MAT", b"MATLAB 7.3 MAT")) or (
        place.endswith(".mat") and b"\0" in start
    ):
        raise refusal(place, MATLAB_HDF5 if start.startswith(b"MATLAB 7.3") else MATLAB)
    if re.match(rb"\0\0[\x08\x09\x0b-\x0e][\x01-\x04]", start):
        raise refusal(place, IDX)


def check_text(place: str, head: str) -> list[str]:
    """Refuse text that only looks like CSV. Returns remarks on a file that can be read as CSV all the same."""
    lines = head.splitlines()[:200]
    if all(map(_LIBSVM_LINE.fullmatch, lines)) and any(map(_LIBSVM_PAIR.search, lines)):
        raise refusal(place, LIBSVM)
    rows = list(filter(None, lines[1:]))
    if rows and all(row.startswith("[") and row.count("]") == 1 and is_vector(row) for row in rows):
        _refuse_shortened(place, rows)
        raise refusal(place, VECTOR_LINES)
    if not re.match(r"(?i)(?:\s|%.*)*+@relation\s", head):
        return []
    # ARFF's rows are plain CSV, unless there are comments among them, sparse rows, quotes, gaps or numbered
    # classes.
    attributes, *data = re.split(r"(?im)^[ \t]*@data", head, maxsplit=1)
    is_near_the_top = attributes.count("\n") + 3 <= len(lines)
    if not data or not is_near_the_top or re.search("[%{'?]", data[0]) or _NUMBERED_CLASS.search(attributes):
        raise refusal(place, ARFF)
    return ["This is an ARFF file. Its rows are read as CSV, and the names of its attributes are not."]


def is_vector(cell: str) -> bool:
    return bool(_VECTOR.fullmatch(cell.strip()))
