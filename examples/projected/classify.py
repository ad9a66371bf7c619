"""Fits an SVM with a Gaussian kernel to the measurements, and the same SVM to the pixels themselves."""

import numpy as np
import pyarrow.parquet as pq
from sklearn.model_selection import GridSearchCV
from sklearn.svm import SVC

import qdp


def correct(train, train_labels, test, test_labels):
    """Which test rows are classified rightly. C and gamma are chosen on the training rows alone."""
    usual = 1 / train.var(axis=0).sum()
    grid = {"C": [1, 10, 100], "gamma": [usual / 4, usual / 2, usual]}
    return GridSearchCV(SVC(), grid, cv=5).fit(train, train_labels).predict(test) == test_labels


def measurements(part):
    ds = qdp.open(f"out/projected/{part}")
    return ds[:], ds.rows()["label"].to_numpy()


def pixels(part):
    table = pq.read_table(f"examples/digits-{part}.parquet")
    return np.column_stack([table[f"pixel_{k}"] for k in range(64)]), table["label"].to_numpy()


quantum, classical = (correct(*rows("train"), *rows("test")) for rows in (measurements, pixels))
print(
    f"Test accuracy: {quantum.mean():.3f} with the projected kernel, {classical.mean():.3f} with the pixels"
)
print(f"Rows right with only one of the two: {sum(quantum > classical)} and {sum(classical > quantum)}")
