"""A loop's configuration. What Personalizer had too goes by the names that it gave."""

import zlib
from datetime import timedelta
from typing import Annotated, Any, Literal, Self

import msgspec
from msgspec import Meta, Struct

from feint.store.clock import DAY, SECOND

Mode = Literal["Online", "Apprentice", "LoggingOnly"]
Aggregation = Literal["earliest", "sum", "average"]

# Personalizer reports these too. They are accepted, so that its configuration can be copied.
_WITHOUT_EFFECT = {
    "autoOptimizationFrequency",
    "autoOptimizationStartDate",
    "isAutoOptimizationEnabled",
    "isInferenceExplainabilityEnabled",
    "isOfflineExperimentationEnabled",
    "lastConfigurationEditDate",
    "latestApprenticeModeMetrics",
    "logMirrorEnabled",
    "logMirrorSasUri",
    "modelAutoPublish",
    "modelRetrainDays",
    "stagedModelHistoryLength",
}


class Rules(Struct, frozen=True):
    """The settings that decide what reward an event earned."""

    wait: int
    default: float
    aggregation: Aggregation


class Settings(Struct, frozen=True, rename="camel", forbid_unknown_fields=True):
    """How a loop explores, waits for rewards and keeps its log."""

    reward_wait_time: str = "PT10M"
    default_reward: Annotated[float, Meta(ge=-1, le=1)] = 0.0
    reward_aggregation: Aggregation = "earliest"
    exploration_percentage: Annotated[float, Meta(ge=0, le=1)] = 0.05
    model_export_frequency: str = "PT5M"
    log_retention_days: Annotated[int, Meta(ge=-1, le=2**31 - 1)] = -1
    learning_mode: Mode = "Online"
    frozen: bool | None = None
    holdout: Annotated[float, Meta(ge=0, lt=1)] | None = None
    baseline: str | list[str] | None = None
    costs: dict[str, float] | None = None
    budget: float | None = None

    def __post_init__(self) -> None:
        _duration("modelExportFrequency", self.model_export_frequency)
        if not SECOND <= self.rules.wait <= 30 * DAY:
            raise ValueError(
                f"rewardWaitTime is {self.reward_wait_time!r}. Give a time from PT1S to P30D."
            )

    @property
    def rules(self) -> Rules:
        wait = _duration("rewardWaitTime", self.reward_wait_time)
        return Rules(wait, self.default_reward, self.reward_aggregation)

    @property
    def experiment(self) -> int:
        """Tells one hold-out from another, whose rewards must not be pooled with its own."""
        return zlib.crc32(repr((self.holdout, self.baseline)).encode())

    def as_dict(self) -> dict[str, Any]:
        """The fields that are set, as a client names them."""
        fields = msgspec.to_builtins(self)
        return {name: value for name, value in fields.items() if value is not None}

    def updated(self, changes: dict[str, Any]) -> Self:
        """These settings with some fields replaced, as a client names them."""
        if changes.get("logMirrorEnabled"):
            raise ValueError(
                "logMirrorEnabled is set, but the log cannot be mirrored. "
                "Turn it off, and copy the log with `feint export`."
            )
        changes = {name: value for name, value in changes.items() if name not in _WITHOUT_EFFECT}
        for name, value in changes.items():
            if name not in self.__struct_encode_fields__:
                raise ValueError(
                    f"{name[:40]!r} is not a setting. "
                    f"Use {', '.join(self.__struct_encode_fields__)}."
                )
            if name in ("rewardWaitTime", "modelExportFrequency"):
                _duration(name, str(value))
        if not changes.get("holdout", True):  # a baseline is only for the hold-out
            changes.setdefault("baseline", None)
        fields = self.as_dict() | changes
        if isinstance(aggregation := fields["rewardAggregation"], str):
            fields["rewardAggregation"] = aggregation.lower()
        fields["baseline"] = _as_ids(fields.get("baseline"))
        return msgspec.convert(fields, type(self))


def _as_ids(actions: Any) -> Any:
    """Requests name an integer action by its digits."""
    if isinstance(actions, list):
        return [str(one) if type(one) is int else one for one in actions]
    return str(actions) if type(actions) is int else actions


def _duration(name: str, text: str) -> int:
    try:
        return msgspec.convert(text, timedelta) // timedelta(microseconds=1)
    except msgspec.ValidationError:
        raise ValueError(
            f"{name} is {text[:40]!r}. Give an ISO 8601 duration, such as PT10M or P1D."
        ) from None
