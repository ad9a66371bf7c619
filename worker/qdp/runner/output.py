"""The steps that turn receipts into a committed output, each tried again while the store is down."""

import contextlib
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from qdp.errors import QdpError, StoreError
from qdp.format import commit, store_check
from qdp.format.change import Change
from qdp.format.committed import Committed, LostError
from qdp.format.plan import AnyReceipt, Contents
from qdp.format.sweep import sweep_after_commit
from qdp.runner.retry import retry_call
from qdp.storage import Store

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class OpenOutput:
    """One change to an output. The driver and the Ray Data sink both commit through this."""

    store: Store
    retries: int
    change: Change

    def check_store(self, check: Callable[[Store, str], None] = store_check.check_commits) -> None:
        def once() -> None:
            with store_check.scratch_key(self.store, change=self.change) as key:
                check(self.store, key)

        retry_call(once, self.retries)

    def commit(
        self, plan_id: str, contents: Contents, receipts: Sequence[AnyReceipt], **fields: Any
    ) -> Committed:
        """Commit the receipts, and return the commit that won, which may be a rival driver's."""
        once = partial(commit.commit, self.store, self.change, plan_id, contents, receipts, **fields)
        return retry_call(once, self.retries)

    def conclude(self, write_and_commit: Callable[[], Committed]) -> Committed:
        """Call `write_and_commit`, delete the leftovers, and return the first commit, ours or a rival's."""
        try:
            output = write_and_commit()
        except QdpError:
            # A rival that commits deletes our unfinished files, which we may notice first in any way at all.
            rival = None
            with contextlib.suppress(StoreError):
                rival = self.change.outcome(self.store)
            if not rival:
                raise
            output = rival
        try:
            sweep_after_commit(output)
        except (StoreError, LostError) as error:
            log.warning("The output is committed, but `qdp clean` has leftovers to delete: %s", error)
        return output
