"""The names of the files in an output. No file with any other name is ever written or deleted."""

import re
import secrets

from qdp.storage.local import UNFINISHED

MANIFEST = "manifest.json"
RUNS = "runs/"
#: The number of the snapshot that a job commits to an empty place. A manifest of format 1 is snapshot 0.
FIRST_SNAPSHOT = 1
#: This is added to a data key to name an empty object, which records a multipart upload to that key.
UPLOADING = ".uploading"

_ID = "[0-9a-f]{32}"
_DATA = (
    rf"data/[0-9]{{5}}-[0-9a-f]{{16}}\.(npy|mirror\.npy|parquet|skipped\.parquet)({re.escape(UPLOADING)})?"
)
_IN_PLAN = rf"plan\.json|circuit\.qasm|{_DATA}|receipts/[0-9]{{5}}\.json|(shards|inputs)-{_ID}\.jsonl"
_SNAPSHOT = rf"snapshots/{_ID}/(latest|damaged|[0-9]{{10}}(\.json|/{_ID}/({_IN_PLAN})))"
_OURS = re.compile(rf"(manifest\.json|runs/{_ID}\.json|{_SNAPSHOT}|{_ID}/({_IN_PLAN}))({UNFINISHED})?")
_LITTER = re.compile(r"(.*/)?(\.DS_Store|Thumbs\.db|\.nfs[0-9a-f]+)")


def is_ours(key: str) -> bool:
    return bool(_OURS.fullmatch(key))


def is_litter(key: str) -> bool:
    """Whether the file is one that a file browser or an NFS client may leave in any folder."""
    return bool(_LITTER.fullmatch(key))


def plan(plan_id: str) -> str:
    return f"{plan_id}/plan.json"


def circuit(plan_id: str) -> str:
    return f"{plan_id}/circuit.qasm"


def data_folder(plan_id: str) -> str:
    return f"{plan_id}/data"


def new_data_stem(plan_id: str, shard: int) -> str:
    """A random start for the names of a shard's files, so that two writes of one shard never collide."""
    return f"{data_folder(plan_id)}/{shard:05}-{secrets.token_hex(8)}"


def receipt_folder(plan_id: str) -> str:
    return f"{plan_id}/receipts"


def receipt(plan_id: str, shard: int) -> str:
    return f"{receipt_folder(plan_id)}/{shard:05}.json"


def shard_index(plan_id: str, digest: str) -> str:
    return f"{plan_id}/shards-{digest[:32]}.jsonl"


def is_index(key: str) -> bool:
    return key.rpartition("/")[2].startswith("shards-")


def input_list(plan_id: str, digest: str) -> str:
    return f"{plan_id}/inputs-{digest[:32]}.jsonl"


def plan_of(data_key: str) -> str:
    return data_key.rpartition("/data/")[0]


def snapshot_folder(digest: str) -> str:
    """The folder of an output's snapshots.

    It is named after the digest of the first snapshot, so racing drivers never write into each other's folder.
    """
    return f"snapshots/{digest[:32]}"


def snapshot(folder: str, number: int) -> str:
    return f"{folder}/{number:010}.json"


def plans_for(folder: str, number: int) -> str:
    """The folder of all the plans that may become snapshot `number`.

    The release that knows only format 1 deletes nothing in such a folder.
    """
    return f"{folder}/{number:010}"


def written_for(folder: str, key: str) -> int | None:
    """The number of the snapshot in `folder` for which our file `key` was written, if the key says so."""
    number = key.removeprefix(f"{folder}/")[:10] if key.startswith(f"{folder}/") and is_ours(key) else ""
    return int(number) if number.isdigit() else None


def hint(folder: str) -> str:
    return f"{folder}/latest"


def damage(folder: str) -> str:
    return f"{folder}/damaged"


def run(run_id: str) -> str:
    return f"{RUNS}{run_id}.json"
