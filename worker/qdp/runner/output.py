"""The steps that turn receipts into a committed output, each tried again while the store is down."""

import contextlib
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from qdp.errors import QdpError, StoreError
from qdp.format import commit, store_check
from qdp.format.committed import Committed
from qdp.format.plan import AnyReceipt, Contents
from qdp.runner.retry import retry_call
from qdp.storage import Store

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class OpenOutput:
    """The driver and the Ray Data sink both commit through this."""

    store: Store
    retries: int
    #: Raises an OutputError if a committed output is not the one that is wanted.
    check_ours: Callable[[Committed], None]

    def committed(self) -> Committed | None:
        """The output, if it is committed already. An OutputError if the place is another's. Writes nothing."""
        if output := Committed.find(self.store):
            self.check_ours(output)
        else:
            commit.check_unclaimed(self.store)
        return output

    def check_store(self, check: Callable[[Store, str], None] = store_check.check_commits) -> None:
        def once() -> None:
            with store_check.scratch_key(self.store) as key:
                check(self.store, key)

        retry_call(once, self.retries)

    def commit(
        self, plan_id: str, contents: Contents, receipts: Sequence[AnyReceipt], **fields: Any
    ) -> Committed:
        """Returns the manifest that won, which may be a rival's."""
        once = partial(commit.commit, self.store, plan_id, contents, receipts, **fields)
        return retry_call(once, self.retries)

    def conclude(self, write_and_commit: Callable[[], Committed]) -> Committed:
        """Whoever commits first, check that the output is the one that is wanted, and delete the leftovers."""
        try:
            output = write_and_commit()
        except QdpError:
            # A rival that commits deletes our unfinished files, which we may notice first in any way at all.
            rival = None
            with contextlib.suppress(StoreError):
                rival = Committed.find(self.store)
            if not rival:
                raise
            output = rival
        self.check_ours(output)
        try:
            commit.sweep(output)
        except StoreError as error:
            log.warning("The output is committed, but `qdp clean` has leftovers to delete: %s", error)
        return output
