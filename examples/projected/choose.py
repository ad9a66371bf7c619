"""Chooses the pixels' range by cross-validation. It never opens the test rows."""

import numpy as np
import pyarrow.parquet as pq
from sklearn.model_selection import cross_val_score
from sklearn.preprocessing import minmax_scale
from sklearn.svm import SVC

import qdp

table = pq.read_table("examples/digits-train.parquet")
pixels = minmax_scale(np.column_stack([table[f"pixel_{k}"] for k in range(64)]))
for top in (0.03, 0.1, 0.3, 1, 3):
    values = qdp.measure(top * pixels, "qiskit-zz", ["X", "Y", "Z"], entanglement="linear")
    model = SVC(C=10, gamma=0.5 / values.var(axis=0).sum())
    print(
        f"max {top:<4}  accuracy {cross_val_score(model, values, table['label'].to_numpy(), cv=5).mean():.3f}"
    )
