"""What a run is to do to an output. A change is planned against one snapshot, and commits only as the next."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from qdp.format import keys
from qdp.format.committed import Committed
from qdp.format.manifest import ChangeKind
from qdp.storage.base import Entry, Store


@dataclass(frozen=True)
class Change:
    kind: ChangeKind = "create"
    #: The snapshot that the change is planned against, or None if nothing is committed yet.
    base: Committed | None = None
    #: For an append, the input files that the base does not hold.
    files: Sequence[Entry] = ()
    #: For a repair: the id of the plan that made the damaged shards, and a map from each damaged shard's
    #: number in that plan to its position in the shard index.
    damaged_plan: str = ""
    damaged: Mapping[int, int] = field(default_factory=dict)

    def plan_id(self, digest: str) -> str:
        """The id of the change's plan. The id is also the plan's folder, and names the snapshot that it is for."""
        return f"{keys.plans_for(self.base.folder, self.base.number + 1)}/{digest}" if self.base else digest

    def outcome(self, store: Store) -> Committed | None:
        """The commit that ended this change, which may be a rival driver's, or None if there is none yet."""
        return self.base.at(self.base.number + 1) if self.base else Committed.find(store)


CREATE = Change()
