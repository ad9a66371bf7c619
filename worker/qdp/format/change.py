"""What a run is to do to an output. It is planned against one snapshot, and can commit only as the next."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from qdp.format import keys
from qdp.format.committed import Committed
from qdp.format.manifest import ChangeKind
from qdp.storage.base import Entry, Store


@dataclass(frozen=True)
class Change:
    kind: ChangeKind = "create"
    #: The snapshot that it is planned against. None for an empty place.
    base: Committed | None = None
    #: For an append, the input files that the base does not hold.
    files: Sequence[Entry] = ()
    #: For a repair, the plan that made the damaged shards, and each one's place in the index by its number.
    damaged_plan: str = ""
    damaged: Mapping[int, int] = field(default_factory=dict)

    def plan_id(self, digest: str) -> str:
        """The folder of its plan, which says for which snapshot the files in it were written."""
        return f"{keys.plans_for(self.base.folder, self.base.number + 1)}/{digest}" if self.base else digest

    def outcome(self, store: Store) -> Committed | None:
        """The commit that has ended it, which may be a rival's."""
        return self.base.at(self.base.number + 1) if self.base else Committed.find(store)


CREATE = Change()
