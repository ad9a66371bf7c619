"""What the `restricted` Pod Security Standard of Kubernetes 1.34 lets a pod template say."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal

from pydantic import AfterValidator, Field, model_validator

from qdp.spec.model import Model, refuse

FORBIDDEN = "the restricted Pod Security Standard does not allow it."
_APPARMOR_ANNOTATION = "container.apparmor.security.beta.kubernetes.io/"
_SELINUX_TYPES = ("", "container_t", "container_init_t", "container_kvm_t", "container_engine_t")
_SAFE_SYSCTLS = (
    "kernel.shm_rmid_forced",
    "net.ipv4.ip_local_port_range",
    "net.ipv4.ip_local_reserved_ports",
    "net.ipv4.ip_unprivileged_port_start",
    "net.ipv4.ping_group_range",
    "net.ipv4.tcp_fin_timeout",
    "net.ipv4.tcp_keepalive_intvl",
    "net.ipv4.tcp_keepalive_probes",
    "net.ipv4.tcp_keepalive_time",
    "net.ipv4.tcp_rmem",
    "net.ipv4.tcp_syncookies",
    "net.ipv4.tcp_wmem",
)

#: A part of a pod that grants nothing. It is passed on as it is, and the API server checks it.
Passed = dict[str, Any]


class Shape(Model):
    """A part of a pod. A field that is not listed is refused, so no field of a later Kubernetes gets through."""

    #: The only values that the standard allows for a field.
    ONLY: ClassVar[Mapping[str, tuple[object, ...]]] = {}
    #: Why a field that Kubernetes has cannot be set.
    REFUSED: ClassVar[Mapping[str, str]] = {}

    @model_validator(mode="before")
    @classmethod
    def _is_allowed(cls, given: Any) -> Any:
        for name, value in given.items() if isinstance(given, Mapping) else ():
            if value is not None and name in cls.REFUSED:
                raise refuse(name, cls.REFUSED[name])
        return given

    @model_validator(mode="after")
    def _has_allowed_values(self) -> "Shape":
        for name, allowed in self.ONLY.items():
            if (value := getattr(self, name)) not in (None, *allowed):
                shown = str(value).lower() if isinstance(value, bool) else repr(value)
                raise refuse(type(self).model_fields[name].alias or name, f"it is {shown}, and {FORBIDDEN}")
        return self


class Profile(Shape):
    ONLY = {"type": ("RuntimeDefault", "Localhost")}

    type: str
    localhost_profile: str | None = None


class SeLinux(Shape):
    ONLY = {"type": _SELINUX_TYPES, "user": ("",), "role": ("",)}

    type: str | None = None
    user: str | None = None
    role: str | None = None
    level: str | None = None


class Sysctl(Shape):
    ONLY = {"name": _SAFE_SYSCTLS}

    name: str
    value: str


def _not_root(user: int) -> int:
    if user == 0:
        raise ValueError(f"it is root, and {FORBIDDEN}")
    return user


def _harmless(capability: str) -> str:
    if capability != "NET_BIND_SERVICE":
        raise ValueError(f"it is {capability!r}, and {FORBIDDEN}")
    return capability


class Capabilities(Shape):
    add: list[Annotated[str, AfterValidator(_harmless)]] = []
    #: The operator drops all capabilities, whatever this lists.
    drop: list[str] = []


class _Security(Shape):
    run_as_user: Annotated[int, Field(ge=0), AfterValidator(_not_root)] | None = None
    run_as_group: int | None = None
    run_as_non_root: bool | None = None
    seccomp_profile: Profile | None = None
    app_armor_profile: Profile | None = None
    se_linux_options: SeLinux | None = None


class PodSecurity(_Security):
    ONLY = {"run_as_non_root": (True,)}

    fs_group: int | None = None
    fs_group_change_policy: Literal["OnRootMismatch", "Always"] | None = None
    supplemental_groups: list[int] = []
    supplemental_groups_policy: Literal["Merge", "Strict"] | None = None
    se_linux_change_policy: Literal["MountOption", "Recursive"] | None = None
    sysctls: list[Sysctl] = []


class ContainerSecurity(_Security):
    ONLY = {
        "run_as_non_root": (True,),
        "privileged": (False,),
        "allow_privilege_escalation": (False,),
        "proc_mount": ("Default",),
    }

    privileged: bool | None = None
    allow_privilege_escalation: bool | None = None
    proc_mount: str | None = None
    capabilities: Capabilities | None = None
    read_only_root_filesystem: bool | None = None


class Port(Shape):
    ONLY = {"host_port": (0,)}

    container_port: int
    name: str | None = None
    protocol: str | None = None
    host_port: int | None = None


def _stays_in_the_pod(action: Passed) -> Passed:
    """Refuses a probe or a hook that names a host, which the kubelet would call from the node's network."""
    for kind in ("httpGet", "tcpSocket"):
        if isinstance(target := action.get(kind), dict) and target.get("host"):
            raise refuse(f"{kind}.host", FORBIDDEN)
    return action


#: A probe, or a lifecycle hook.
Action = Annotated[Passed, AfterValidator(_stays_in_the_pod)]


def _confined(annotations: dict[str, str]) -> dict[str, str]:
    for name, value in annotations.items():
        is_confined = value in ("", "runtime/default") or value.startswith("localhost/")
        if name.startswith(_APPARMOR_ANNOTATION) and not is_confined:
            raise refuse(name, f"it is {value!r}, and {FORBIDDEN}")
    return annotations


Annotations = Annotated[dict[str, str], AfterValidator(_confined)]
