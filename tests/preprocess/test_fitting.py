"""Fitted values against scikit-learn's, and their reuse."""

import json

import jsonschema
import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler

import qdp
from qdp.errors import InputError, OutputError, SpecError
from qdp.preprocess.statistics import join_all, summarize
from tests.rig.formats import saved
from tests.rig.jobs import ROOT, STEPS, encoded, features, job, problems, save

FILL, STANDARDIZE, MINMAX = ({"type": name} for name in ("fill", "standardize", "minmax"))


@pytest.fixture(autouse=True)
def many_parts(monkeypatch):
    monkeypatch.setattr("qdp.tasks.fit.PART_BYTES", 2048)
    monkeypatch.setattr("qdp.preprocess.statistics.BLOCK_BYTES", 512)


def columns(x):
    return {f"p{n}": column for n, column in enumerate(x.T)}


def stored(ds):
    return ds.files.gather(np.arange(len(ds)))


def test_the_digits_fit_as_in_scikit_learn(tmp_path):
    source = ROOT / "examples/digits-train.parquet"
    x = pq.read_table(source).drop_columns(["id", "label"]).to_pandas().to_numpy(float)
    steps = [STANDARDIZE, {"type": "pca", "components": 8}, {"type": "minmax", "min": 0, "max": 0.3}]
    ds = encoded(source, tmp_path, "qiskit-zz", steps=steps, features=["pixel_*"], dtype="complex128")
    theirs = make_pipeline(StandardScaler(), PCA(8, svd_solver="full"), MinMaxScaler((0, 0.3))).fit(x)
    compared = []
    for ours, estimator in zip(ds.preprocess, theirs, strict=True):
        for name in (name for name in type(ours).model_fields if isinstance(getattr(ours, name), list)):
            assert_allclose(getattr(ours, name), getattr(estimator, f"{name}_"), rtol=0, atol=1e-11)
            compared.append(name)
    assert len(compared) == 8
    assert_allclose(ds[:], qdp.encode(theirs.transform(x), "qiskit-zz", dtype="complex128"), atol=1e-10)
    for name, path in (("manifest", "manifest.json"), ("plan", ds.manifest.plan.path)):
        document = json.loads((tmp_path / path).read_text())
        jsonschema.validate(document, json.loads((ROOT / f"schemas/{name}.v1.json").read_text()))
        assert document["preprocess"][1]["components"] == ds.preprocess[1].components


@settings(max_examples=25)
@given(st.integers(0, 99), st.integers(8, 300), st.sampled_from([0, 1e3, 1e8]), st.booleans())
def test_any_rows_fit_as_in_scikit_learn(tmp_path_factory, seed, rows, offset, clip):
    folder, x = tmp_path_factory.mktemp("fit"), features(rows, 5, seed) * [1, 2, 3, 4, 0] + offset
    x[2:][features(rows - 2, 5, seed + 1) > 1] = np.nan
    steps = [FILL, {"type": "minmax", "min": -1, "max": 2, "clip": clip}, STANDARDIZE]
    x[:, 4] = 7
    ds = encoded(
        save(folder / "in.parquet", columns(x)), folder / "out", "angle", steps=steps, store="features"
    )
    theirs = make_pipeline(SimpleImputer(), MinMaxScaler((-1, 2), clip=clip), StandardScaler()).fit(x)
    assert_allclose(stored(ds), theirs.transform(x), atol=1e-6 if offset > 1e3 else 1e-10)
    new = features(9, 5, 100) * 9 + [offset] * np.array([1, 1, 1, 1, 0])
    assert_allclose(ds.preparer.prepare(new), theirs.transform(new), atol=1e-5 if offset > 1e3 else 1e-9)


@given(st.permutations(range(11)), st.lists(st.integers(0, 90), max_size=5), st.booleans())
def test_neither_batches_nor_the_order_of_arrival_change_a_bit(order, cuts, pairs):
    parts = np.split(features(990, 3), 11)
    parts[4] = parts[4][:0]
    plain = join_all((n, summarize([part], pairs)) for n, part in enumerate(parts))
    mixed = join_all((n, summarize(np.split(parts[n], sorted(cuts)), pairs)) for n in order)
    assert_array_equal(np.vstack([*vars(mixed).values()]), np.vstack([*vars(plain).values()]))
    covariance = np.cov(np.concatenate(parts).T)
    assert_allclose(plain.squares / 899, covariance if pairs else covariance.diagonal())


def test_the_fit_depends_on_the_rows_alone(tmp_path):
    x, variants = (
        features(200, 6),
        [{}, {"shard_size": 200, "keep": ["id"]}, {"store": "features"}, {"workers": 3}],
    )
    outputs = [
        encoded(saved(tmp_path, name, x), tmp_path / f"out-{name}", "angle", steps=STEPS, **variant)
        for name, variant in zip(["a.parquet", "a.csv", "a.npy", "a.jsonl.gz"], variants, strict=True)
    ]
    assert len({ds.manifest.preprocess_digest for ds in outputs}) == 1


@pytest.mark.parametrize("name", ["a.parquet", "wide.parquet", "a.csv", "german.csv", "a.npy"])
def test_gaps_are_filled_in_any_format(tmp_path, name):
    x = features(30, 4)
    x[3, 1] = x[7, 0] = np.nan
    keep = [] if name == "a.npy" else ["id"]
    ds = encoded(
        saved(tmp_path, name, x), tmp_path / "out", "angle", steps=[FILL], store="features", keep=keep
    )
    assert_allclose(stored(ds), SimpleImputer().fit_transform(x), atol=1e-15)


def test_fill_hides_no_other_fault(tmp_path):
    (csv := tmp_path / "in.csv").write_text("a,b\n1,2\n,3\nNA,oops\n5,inf\n3, \n")
    ds = encoded(
        csv, tmp_path / "csv", "angle", steps=[FILL], store="features", onBadRow="skip", features=["a", "b"]
    )
    assert stored(ds).tolist() == [[1, 2], [2, 3], [3, 2.5]]
    assert ds.skipped()["reason"].to_pylist() == ["'oops' is not a number", "infinity"]
    lists = save(tmp_path / "in.parquet", {"x": [[1, None], None, [3, 4], [5]], "n": [None, 1, 2, 3]})
    steps = [{"type": "fill", "value": -1}]
    ds = encoded(
        lists,
        tmp_path / "lists",
        "angle",
        steps=steps,
        store="features",
        onBadRow="skip",
        features=["x", "n"],
    )
    assert (stored(ds).tolist(), ds.skipped()["_row"].to_pylist()) == ([[1, -1, -1], [3, 4, 2]], [1, 3])


@pytest.mark.parametrize(
    ("rows", "steps", "error", "message"),
    [
        ([[1, 2], [3, np.nan]], [MINMAX], InputError, r"in.parquet: row 1, column p1: NaN"),
        ([[1, 2], [3, 4]], [MINMAX], InputError, r"row 0, column p0 ... p1: zero norm.*after preprocessing"),
        ([[1, np.nan], [3, np.nan]], [FILL], InputError, "fill: column p1 has no value in any row"),
        ([[1, 1e200], [3, -1e200]], [STANDARDIZE], InputError, "column p1 has values too large"),
        ([[1, 2]], [{"type": "pca", "components": 2}], InputError, "2 components cannot be fitted to 1 row"),
        ([[1, 2]], [{"type": "pca", "components": 3}], SpecError, r"steps\[0\].components: 3 is more than"),
    ],
)
def test_what_cannot_be_fitted_is_named(tmp_path, rows, steps, error, message):
    with pytest.raises(error, match=message):
        encoded(save(tmp_path / "in.parquet", columns(np.array(rows, float))), tmp_path / "out", steps=steps)
    assert not (tmp_path / "out/manifest.json").exists()


def test_limits_and_empty_components(tmp_path, caplog):
    np.save(tmp_path / "wide.npy", np.ones((1, 4097)))
    np.save(tmp_path / "complex.npy", np.eye(2) * 1j)
    np.save(tmp_path / "line.npy", np.outer(range(9), [1, 2, 3]))
    pca = [{"type": "pca", "components": 2}]
    with pytest.raises(SpecError, match="pca takes up to 4,096 features"):
        encoded(tmp_path / "wide.npy", tmp_path / "out", steps=pca)
    with pytest.raises(InputError, match="complex numbers, which cannot be preprocessed"):
        encoded(tmp_path / "complex.npy", tmp_path / "out", steps=pca)
    encoded(tmp_path / "line.npy", tmp_path / "out", "angle", steps=pca)
    assert "vary in only 1 direction" in caplog.text


def test_a_resume_does_not_fit_again(tmp_path, place, monkeypatch):
    source = save(tmp_path / "in.parquet", {"x": features(90, 6)})
    spec = job(source, place, "angle", shard_size=640, steps=STEPS)

    def stop(progress):
        if progress.shards:
            raise RuntimeError("stopped")

    with pytest.raises(RuntimeError, match="stopped"):
        qdp.run(spec, on_progress=stop)
    whole = encoded(source, tmp_path / "whole", "angle", steps=STEPS)
    monkeypatch.delattr("qdp.tasks.encode.fit_steps")
    assert "fit" not in qdp.run(spec).timings
    assert_array_equal(qdp.open(place)[:], whole[:])


def test_from_reuses_the_fit_by_column_name_and_notices_a_new_one(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("qdp.format.compose.MOST_FITTED_IN_MANIFEST", 10)
    x, new = features(50, 6), features(9, 6, 1) * 3
    new[2, 2] = np.nan
    reuse = {"method": "angle", "preprocess": {"from": "train"}}
    test_file = save(tmp_path / "test.parquet", dict(reversed(columns(new).items())))
    with pytest.raises(InputError, match=r"preprocess.from: .*train is not an output"):
        encoded(test_file, "test", **reuse)
    train = encoded(save(tmp_path / "train.parquet", columns(x)), "train", "angle", steps=[FILL, *STEPS])
    assert (train.manifest.preprocess, len(train.preprocess), problems("train")) == (None, 4, [])
    test = encoded(test_file, "test", **reuse)
    assert_array_equal(test[:], train.encode(new))
    assert test.preprocess == train.preprocess
    labelled = save(tmp_path / "labelled.parquet", columns(new) | {"label": range(9), "age": range(9)})
    assert_array_equal(encoded(labelled, "labelled", **reuse)[:], test[:])
    np.save("test.npy", new)
    assert_array_equal(encoded("test.npy", "array", **reuse)[:], test[:])

    renamed = save(
        tmp_path / "renamed.parquet", {name.replace("p5", "q"): c for name, c in columns(new).items()}
    )
    with pytest.raises(InputError, match="it has q, and it lacks p5"):
        encoded(renamed, "renamed", **reuse)
    (tmp_path / "train").rename("old")
    encoded(save(tmp_path / "train.parquet", columns(x + 1)), "train", "angle", steps=STEPS)
    with pytest.raises(OutputError, match="other fitted values"):
        encoded(test_file, "test", **reuse)
    encoded(tmp_path / "train.parquet", "plain")
    with pytest.raises(InputError, match="made with no preprocessing"):
        encoded(test_file, "other", preprocess={"from": "plain"})


def test_edited_values_are_noticed(tmp_path):
    np.save(tmp_path / "in.npy", [[1.0, 2], [4, 7]])
    encoded(tmp_path / "in.npy", tmp_path / "out", steps=[STANDARDIZE])
    (manifest := tmp_path / "out/manifest.json").write_text(
        manifest.read_text().replace("  4.5\n", "  4.6\n")
    )
    with pytest.raises(OutputError, match="fitted values do not match"):
        qdp.open(tmp_path / "out").encode([1, 2])


def test_new_rows_of_any_kind_get_the_stored_bits(tmp_path):
    x = features(40, 37)
    x[1, 2] = np.nan
    frame = pd.DataFrame(columns(x))
    ds = encoded(
        save(tmp_path / "in.parquet", columns(x)),
        tmp_path / "out",
        "qiskit-zz",
        steps=[FILL, *STEPS],
        dtype="complex128",
    )
    with_none = [[None if np.isnan(value) else value for value in row] for row in x.tolist()]
    tables = [frame.iloc[:, ::-1].assign(note="text"), pq.read_table(tmp_path / "in.parquet"), columns(x)]
    records = tables[0].to_dict("records")
    for given_rows in (x, np.asfortranarray(x), with_none, pd.DataFrame(x), records, *tables):
        assert_array_equal(ds.encode(given_rows), ds[:])
    for one in (frame.iloc[1, ::-1], tables[0].iloc[1], records[1], pd.Series(x[1])):
        assert_array_equal(ds.encode(one), ds[1], strict=True)
    assert_array_equal([ds.encode(row) for row in x], ds[:])
    assert ds.encode(x[:0]).shape == (0, 8)
    for wrong, message in (
        (x[:, :5], "A row has 5 features, but this output takes 37"),
        (frame.drop(columns="p3"), "one column called 'p3'"),
        (frame.assign(p3="a"), "column 'p3' holds .*string"),
        (frame.assign(p3=np.inf), "row 0, column p3: infinity. 40 rows are bad"),
        (x * 1j, "complex"),
        (frame.iloc[0].drop("p3"), "one column called 'p3'"),
        ([records[0], {"p0": 1}], "row 1 has no field 'p1'"),
        ("in.parquet", "Read a file first"),
    ):
        with pytest.raises(InputError, match=message):
            ds.encode(wrong)
