"""Works out the table that sizes a job on many GPUs. It is arithmetic on assumed rates, and measures nothing."""

import math

from benchmarks import report
from qdp.format.plan import MAX_SHARDS

OUTPUT_BYTES, GPU_BYTES_A_SECOND, BUFFER_BYTES = 100e12, 3e9, 64 << 20
MOST_SHARDS_A_SECOND = 190
#: A shard that is sent in parts costs this many write requests, and one more for each buffer.
OTHER_WRITES = 7
PARTITION_WRITES_A_SECOND = 3500


def duration(seconds):
    for unit, size in (("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{seconds:.0f} seconds"


def row(gpus):
    rate = gpus * GPU_BYTES_A_SECOND
    shard = 1 << math.ceil(math.log2(max(OUTPUT_BYTES / MAX_SHARDS, rate / MOST_SHARDS_A_SECOND)))
    writes = rate / shard * (shard / BUFFER_BYTES + OTHER_WRITES)
    return [
        f"{gpus:,}",
        f"{rate / 1e9:,.0f}",
        duration(OUTPUT_BYTES / rate),
        f"`{shard >> 30}Gi`",
        report.figure(writes),
        math.ceil(writes / PARTITION_WRITES_A_SECOND),
    ]


if __name__ == "__main__":
    header = ["GPUs", "GB/s", "100 TB takes", "`shardSize`, at least", "Writes a second", "S3 partitions"]
    report.publish_table("model", header, [row(gpus) for gpus in (1, 8, 100, 1000)])
