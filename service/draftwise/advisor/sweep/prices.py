"""Resolve the GPU prices of a request."""

from collections.abc import Iterable, Mapping

from draftwise.catalog.catalog import Catalog
from draftwise.core.errors import InvalidInputError
from draftwise.core.values import ResponseWarning
from draftwise.schema.inputs import GpuInput


def resolve_prices(
    requested: Mapping[str, float] | None, gpus: Iterable[GpuInput], catalog: Catalog
) -> dict[str, float]:
    """Return hourly prices by canonical GPU name. They may include GPUs other than `gpus`."""
    custom_names = {gpu.name for gpu in gpus if not isinstance(gpu, str)}
    prices: dict[str, float] = {}
    for key, price in (requested or {}).items():
        name = key if key in custom_names else catalog.get_gpu(key, "gpu_prices_per_hour").name
        if prices.setdefault(name, price) != price:
            raise InvalidInputError(
                f"{name} has two prices.", "gpu_prices_per_hour", remedy="Remove one."
            )
    return prices


def list_price_warnings(
    prices: Mapping[str, float], swept_gpus: Iterable[str]
) -> list[ResponseWarning]:
    unpriced = [name for name in dict.fromkeys(swept_gpus) if name not in prices]
    if not (prices and unpriced):
        return []
    message = f"There is no price for {' or '.join(unpriced)}, so it has no cost and ranks last."
    return [ResponseWarning(code="gpu_without_price", message=message)]
