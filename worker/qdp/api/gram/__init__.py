"""Kernel matrices from Python."""

from qdp.api.gram.api import kernel
from qdp.api.gram.projection import nearest_psd

__all__ = ["kernel", "nearest_psd"]
