"""Download model files from the Hugging Face Hub. Only the CLI does so, never the service."""

from contextlib import suppress
from http import HTTPStatus
from logging import ERROR
from pathlib import Path
from typing import Any

from huggingface_hub import file_exists, hf_hub_download, try_to_load_from_cache
from huggingface_hub.errors import (
    EntryNotFoundError,
    GatedRepoError,
    HfHubHTTPError,
    HFValidationError,
)
from huggingface_hub.utils import logging
from huggingface_hub.utils.tqdm import disable_progress_bars

from draftwise.cli.errors import UnavailableError, get_first_line
from draftwise.cli.inputs.files import read_json_object
from draftwise.core.errors import InvalidInputError


def fetch_model(repository: str, not_in_catalog: str) -> dict[str, Any]:
    """Return a request's `model` for the Hub id `repository`, from the cache if offline.

    Error messages start with `not_in_catalog`, which holds the suggestion for a misspelt name.
    """
    _disable_hub_logging()
    try:
        # Without a network this fails at once, whereas a download would retry for half a minute.
        if file_exists(repository, "config.json"):
            return _download_model_configs(repository, cached=False)
        cause = "The Hub shows no config.json under that id; a private one needs HF_TOKEN."
    except HFValidationError:
        cause = "Nor is it a path or a Hub id."
    except GatedRepoError:
        cause = "It is gated on the Hub. Set HF_TOKEN, or give its config.json."
    except InvalidInputError:
        raise
    except Exception as error:  # The Hub's errors change with its HTTP library.
        with suppress(EntryNotFoundError):
            return _download_model_configs(repository, cached=True)
        if isinstance(error, HfHubHTTPError) and error.response.status_code == HTTPStatus.FORBIDDEN:
            raise InvalidInputError(
                f"{not_in_catalog} The Hub refuses that id. Give its config.json."
            ) from error
        raise UnavailableError(
            f"{not_in_catalog} The Hub did not answer ({get_first_line(error)})."
            " Give its config.json.",
            "model",
        ) from error
    raise InvalidInputError(f"{not_in_catalog} {cause}")


def fetch_file(repository: str, name: str, *, cached_with: str) -> Path | None:
    """Download the file `name`, or return None if `repository` has none.

    If the Hub is unreachable, use the local cache provided that it has the file `cached_with`.
    """
    _disable_hub_logging()
    try:
        return Path(hf_hub_download(repository, name)) if file_exists(repository, name) else None
    except Exception:
        if not isinstance(try_to_load_from_cache(repository, cached_with), str):
            raise
        with suppress(EntryNotFoundError):
            return Path(hf_hub_download(repository, name, local_files_only=True))
        return None


def _disable_hub_logging() -> None:
    logging.set_verbosity(ERROR)
    disable_progress_bars()


def _download_model_configs(repository: str, *, cached: bool) -> dict[str, Any]:
    def download_json(name: str) -> dict[str, Any]:
        return read_json_object(Path(hf_hub_download(repository, name, local_files_only=cached)))

    model = {"name": repository, "hf_config": download_json("config.json")}
    try:
        model["hf_quant_config"] = download_json("hf_quant_config.json")
    except EntryNotFoundError as error:
        # LocalEntryNotFoundError means that the Hub did not respond, so the file may exist.
        if isinstance(error, FileNotFoundError) and not cached:
            raise
    return model
