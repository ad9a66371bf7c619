"""How long short commands take, against importing the two libraries that a job cannot do without."""

import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks import report
from benchmarks.measure import by_turns
from tests.rig.jobs import ROOT

QDP = Path(sys.executable).with_name("qdp")
DIGITS = ["encode", ROOT / "examples/digits.parquet", "out", "--method=amplitude", "--features=pixel_*"]
COMMANDS = {
    "`qdp --help`": (["--help"], 0.7),
    "The digits job, to a new output": ([*DIGITS, "--keep=id,label"], 3),
}


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        run = partial(subprocess.run, cwd=folder, check=True, capture_output=True)
        works = {name: partial(run, [QDP, *arguments]) for name, (arguments, _) in COMMANDS.items()}
        works["imports"] = partial(run, [sys.executable, "-c", "import numba, pyarrow.parquet"])
        times = by_turns(works, 7, tidy=partial(shutil.rmtree, f"{folder}/out", ignore_errors=True))
    rows = [
        [
            name,
            f"{times[name]:.2f} s",
            f"{times['imports']:.2f} s",
            report.at_most(times[name] / times["imports"], goal),
        ]
        for name, (_, goal) in COMMANDS.items()
    ]
    report.publish_table("startup", ["Command", "Takes", "The imports", "Ratio"], rows)


if __name__ == "__main__":
    main()
