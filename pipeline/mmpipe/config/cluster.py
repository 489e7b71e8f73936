"""The `cluster` section: where the work is done."""

import re
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, ByteSize, Field, TypeAdapter, model_validator

from mmpipe.parsing.sections import NUMBER, WHOLE, Location, Section
from mmpipe.parsing.values import shown, to_int

_MOST_WORKERS = 4096


def _workers(given: object) -> object:
    if given == "auto":
        return given
    if (count := to_int(given)) is None or not 0 <= count <= _MOST_WORKERS:
        raise ValueError(
            f"must be auto or a whole number up to {_MOST_WORKERS}, not {shown(given)}"
        )
    return count


def _memory(given: object) -> object:
    if given == "auto":
        return given
    try:
        size = TypeAdapter(ByteSize).validate_python(given)
    except ValueError:
        raise ValueError(f"must be auto or a size such as 4GiB, not {shown(given)}") from None
    if 0 < size < 1 << 20:
        raise ValueError(f"is only {size} bytes: give a unit, as in 4GiB")
    return int(size)


def _dashboard(given: object) -> object:
    """Return HOST:PORT. A port alone means loopback, where Dask would take every interface."""
    match = re.fullmatch(r"(?:([\w.-]*):)?([0-9]{1,5})", str(given))
    if not match or int(match[2]) > 65535:
        raise ValueError(
            f"must be a port, or an address such as 127.0.0.1:8787, not {shown(given)}"
        )
    return f"{match[1] or '127.0.0.1'}:{match[2]}"


class ClusterConfig(Section):
    """Where the work is done."""

    workers: Annotated[Literal["auto"] | int, BeforeValidator(_workers)] = "auto"
    """Local worker processes; 0 runs in this process."""
    address: Location | None = None
    """The scheduler of an existing cluster."""
    scheduler_file: Location | None = None
    """The file in which an existing cluster's scheduler wrote its address."""
    memory_limit: Annotated[
        Literal["auto"] | int, BeforeValidator(_memory, json_schema_input_type=str | int)
    ] = "auto"
    """For each local worker, such as 4GiB; 0 for none."""
    shard_rows: Annotated[int, Field(ge=1, le=10**12), WHOLE] | None = None
    """About this many records a task. By default, from the rules' cost."""
    wait_seconds: Annotated[float, Field(gt=0, le=10**7), NUMBER] = 120.0
    """How long to go on with no worker before giving up."""
    dashboard: (
        Annotated[str, BeforeValidator(_dashboard, json_schema_input_type=str | int)] | None
    ) = None
    """The port, or host and port, on which a local cluster serves Dask's dashboard."""

    @model_validator(mode="after")
    def _one_scheduler(self) -> Self:
        if self.address and self.scheduler_file:
            raise ValueError("give address or scheduler_file, not both")
        return self
