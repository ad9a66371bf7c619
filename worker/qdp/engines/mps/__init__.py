"""Matrix product states on the CPU, for circuits that are too wide for a state vector. They are always complex128.

`state` holds the tensors and factorises them with LAPACK, `run` takes rows through a circuit's steps and keeps account
of the truncation, and `readout` or `last_layer` contracts the result.

For a kernel matrix, `groups` makes and keeps the states, by way of `run` or from the table in `sites`, and `fidelities`
compares them.
"""

from qdp.engines.mps.run import Limits, Outcome, measure

__all__ = ["Limits", "Outcome", "measure"]
