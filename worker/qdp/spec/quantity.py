"""Sizes as Kubernetes writes them: 128Mi, 1.5G, 4096."""

import re
from decimal import Decimal

SIZE_PATTERN = r"^[0-9]{1,15}([.][0-9]{1,9})?(Ki|Mi|Gi|Ti|k|M|G|T)?$"
_BINARY = {"Ti": 1 << 40, "Gi": 1 << 30, "Mi": 1 << 20, "Ki": 1 << 10}
_UNITS = {"": 1, "k": 10**3, "M": 10**6, "G": 10**9, "T": 10**12, **_BINARY}


def parse_size(size: int | str) -> int:
    match = re.fullmatch(SIZE_PATTERN, str(size))
    if not match:
        raise ValueError(f"{size!r} is not a size. Write it as 128Mi, 1Gi, 500M or a number of bytes.")
    unit = match[2] or ""
    return int(Decimal(match[0].removesuffix(unit)) * _UNITS[unit])


def parse_cores(cores: int | str) -> float:
    return (
        float(str(cores)[:-1]) / 1000
        if str(cores).endswith("m")
        else float(parse_size(cores) if str(cores)[-1].isalpha() else cores)
    )


def exact_size(size: int) -> str:
    """A size in the largest binary unit that divides it, as in 128Mi, so equal sizes are spelt alike."""
    return next((f"{size // n}{unit}" for unit, n in _BINARY.items() if size % n == 0), str(size))


def rough_size(size: float) -> str:
    """A size rounded for people to read, such as 1.5 GiB."""
    return next((f"{size / n:,.1f} {unit}B" for unit, n in _BINARY.items() if size >= n), f"{size:.0f} B")
