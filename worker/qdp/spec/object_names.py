"""Names and label values, as Kubernetes allows them."""

from typing import Annotated

from pydantic import Field

_LABEL = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"

#: The name of a container or a volume.
PartName = Annotated[str, Field(max_length=63, pattern=rf"^{_LABEL}$")]
ObjectName = Annotated[str, Field(max_length=253, pattern=rf"^{_LABEL}([.]{_LABEL})*$")]
LabelValue = Annotated[str, Field(max_length=63, pattern=r"^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$")]
#: A key of a Secret or a ConfigMap.
DataKey = Annotated[str, Field(max_length=253, pattern=r"^[-A-Za-z0-9_.]+$")]
