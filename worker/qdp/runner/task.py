"""What the runner asks of a task.

The driver holds the task and its shards. A worker is sent a `WorkerConfig` once, from which it makes its
workspace. After that it is sent a shard at a time, with the `Work` to do on it.
"""

import abc
import threading
from collections.abc import Callable, Container, Mapping, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, Protocol, TypeAlias, TypeVar

from qdp.engines import Engine
from qdp.format.change import Change
from qdp.format.committed import Committed
from qdp.format.plan import AnyReceipt, P
from qdp.format.receipt import WorkerInfo
from qdp.spec.job_file import AnySpec
from qdp.storage.base import Entry, Store

if TYPE_CHECKING:
    from qdp.runner.scheduler import Scheduler

T = TypeVar("T")
#: The function that does one shard. It is pickled, and is called on a worker's thread with the workspace and
#: with what `Workspace.reserve` returned for the shard.
Work: TypeAlias = Callable[[Any, Any], T]


class Shards(Protocol):
    """A task's units of work, numbered from 0."""

    #: The work of one shard, counted in bytes of states. It sets the deadline until a shard has been timed.
    cost: int

    def __len__(self) -> int: ...

    def __getitem__(self, number: int) -> object:
        """The few bytes that tell a worker which shard to do."""

    def locality_of(self, number: int) -> int | None:
        """The place where the shard's input lives, if the job says."""

    def localities_near(self, labels: Mapping[str, str]) -> Container[int]:
        """The places that are near a node with these labels."""


class SharedFile(NamedTuple):
    """A local file as the driver sees it. A worker that sees it differently does not share the folder."""

    #: The job's field that names the folder.
    field: str
    folder: str
    entry: Entry


@dataclass(frozen=True)
class WorkerContext:
    engine: Engine
    info: WorkerInfo
    cores: int = 1
    #: How many workers share the machine's memory, this one included.
    neighbours: int = 1
    stopping: threading.Event = field(default_factory=threading.Event)

    def check_running(self) -> None:
        if self.stopping.is_set():
            raise CancelledError


class Workspace(Protocol):
    """What a worker keeps from one shard to the next, such as buffers and open files."""

    #: How many shards the workspace can have under way at once.
    lanes: int

    def reserve(self, shard: Any) -> object:
        """Return what a shard's `Work` is to be called with.

        This is called in the order in which shards arrive, which is also the order in which their work
        starts.
        """


class WorkerConfig(Protocol):
    """What a worker is told about a job. It holds no credentials, since a worker uses its own."""

    output_uri: str
    shared_inputs: Sequence[SharedFile]

    def open(self, context: WorkerContext) -> Workspace:
        """Make the worker's workspace. Raises a CapacityError if the worker is too small for the job."""


class Task(abc.ABC, Generic[P, T]):
    """Work that is divided into shards, each of which gives a T."""

    @abc.abstractmethod
    def shards(self, plan: P) -> Shards: ...

    @abc.abstractmethod
    def work(self, plan: P) -> Work[T]: ...


class OutputTask(Task[P, AnyReceipt]):
    """A task whose shards make up an output, so that it can be committed and resumed."""

    store: Store
    settings: AnySpec
    #: The name under which the manifest gives the time that the shards took.
    step: str

    @abc.abstractmethod
    def change_to(self, output: Committed) -> Change | None:
        """Return the change that the job calls for, or None if the output is current.

        Raises an OutputError if the output is not current and the job's mode allows no change. The input is
        looked at afresh, so that a plan is never older than the snapshot that it is made against.
        """

    @abc.abstractmethod
    def new_plan(self, change: Change) -> P: ...

    @abc.abstractmethod
    def plan(self, change: Change) -> P:
        """Return the stored plan of an earlier run that can be resumed, or else a new plan."""

    @abc.abstractmethod
    def worker_config(self, plan: P) -> WorkerConfig: ...

    def shards_to_fit(self, plan: P) -> int:
        """How many shards `fit` would run side by side, or 0 if the plan needs no fitting."""
        return 0

    def fit(self, plan: P, scheduler: "Scheduler") -> P:
        """Return the plan with its fitted values, for which the workers make a pass over the input."""
        return plan

    def review(self, output: Committed) -> None:
        """Warn of problems that show only in a whole output. This is called just after the commit."""
