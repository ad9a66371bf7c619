import pytest

from qdp.errors import SpecError
from qdp.spec.job_file import load_job, read_documents
from tests.rig.jobs import ROOT

EXAMPLE = ROOT / "examples/digits.yaml"
SCALARS = {
    "y": True,
    "No": False,
    "off": False,
    "'y'": "y",
    "yEs": "yEs",
    "~": None,
    "1e-3": 0.001,
    "2.0": 2,
    "010": 8,
    "0o17": 15,
    "09": 9,
    "0x1F": 31,
    "1_000": 1000,
    "-.5": -0.5,
    "1:30": "1:30",
    "2026-01-01": "2026-01-01",
    "128Mi": "128Mi",
    "=": "=",
    "!!str 7": "7",
}


@pytest.mark.parametrize(("text", "value"), SCALARS.items())
def test_scalars_are_read_by_the_rules_of_go(text, value):
    assert repr(read_documents(f"a: {text}".encode())) == repr([{"a": value}])


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: f"---\nkind: Secret\n---\n{text}---\n".encode(),
    ],
)
def test_a_file_as_people_save_it(tmp_path, saved):
    (tmp_path / "job.yaml").write_bytes(saved(EXAMPLE.read_text()))
    assert load_job(tmp_path / "job.yaml") == load_job(EXAMPLE)


def test_anchors_and_merges():
    assert read_documents(b"a: &x {p: 1, q: 2}\nb: {<<: *x, q: 3}")[0]["b"] == {"p": 1, "q": 3}


BOMB = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(20))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"a: 1\na: 2", "line 2, column 1: 'a' is given twice"),
        (b"a:\n\tb: 1", "line 2.*spaces, not tabs"),
        (b"a: [*_x]", "Quote a glob"),
        ("a:\xa01\nb: 2".encode(), "no-break spaces"),
        (b"y: 1", "key is read as True"),
        (b"a: !!python/object/apply:os.getpid []", "tags such as"),
        (b"a: &a [*a]", "nested too deeply"),
        (BOMB.encode(), "expands to more than"),
        (b"#" * (2 << 20), "at most 1 MiB"),
        (b"a: caf\xe9 ", "not a YAML file in UTF-8"),
        (b"", "expected one QdpEncodeJob, found 0"),
        (EXAMPLE.read_bytes() + b"---\n" + EXAMPLE.read_bytes().replace(b"out/", b"other/"), "found 2"),
        (EXAMPLE.read_bytes() + b"---\n" + EXAMPLE.read_bytes(), "jobs 1 and 2 have the same output"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_what_cannot_be_read_is_named(tmp_path, text, message):
    (tmp_path / "job.yaml").write_bytes(text)
    with pytest.raises(SpecError, match=f"job.yaml: .*{message}"):
        load_job(tmp_path / "job.yaml")
