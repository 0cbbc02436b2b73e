"""Settings, read from `DRAFTWISE_*` environment variables."""

import re
from pathlib import Path
from typing import Annotated, Literal, Self

from platformdirs import user_data_path
from pydantic import (
    BeforeValidator,
    Field,
    HttpUrl,
    ValidationError,
    field_validator,
    model_validator,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from draftwise.core.errors import InvalidInputError
from draftwise.core.validation_messages import describe_validation_error

LogLevel = Annotated[Literal["debug", "info", "warning", "error"], BeforeValidator(str.lower)]


def _get_default_database_url() -> str:
    return f"sqlite:///{user_data_path('draftwise', appauthor=False) / 'draftwise.db'}"


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="DRAFTWISE_", env_ignore_empty=True, hide_input_in_errors=True, frozen=True
    )

    database_url: str = Field(default_factory=_get_default_database_url, repr=False)
    api_keys: Annotated[tuple[str, ...], NoDecode] = Field(default=(), repr=False)
    reads_need_key: bool = False
    allowed_hosts: Annotated[tuple[str, ...], NoDecode] = ()
    log_level: LogLevel = "info"
    hub_url: HttpUrl | None = None
    hub_token: str | None = Field(default=None, repr=False, pattern=r"^[!-~]+$")

    # `draftwise serve` sets these two for its workers.
    on_loopback: bool = True
    shared_directory: Path | None = None

    @field_validator("api_keys", mode="before")
    @classmethod
    def _parse_api_keys(cls, keys: object) -> object:
        if not isinstance(keys, str):
            return keys
        values = [key.strip() for key in keys.split(",") if key.strip()]
        if not values or not all(re.fullmatch(r"[!-~]+", key) for key in values):
            raise ValueError("give keys of printable ASCII without spaces, separated by commas")
        return values

    @field_validator("allowed_hosts", mode="before")
    @classmethod
    def _parse_allowed_hosts(cls, hosts: object) -> object:
        if not isinstance(hosts, str):
            return hosts
        values = hosts.lower().replace(",", " ").split()
        if not all(re.fullmatch(r"[\w.-]+", host) for host in values):
            raise ValueError("give host names without a scheme or a port, separated by commas")
        return values

    @field_validator("hub_url")
    @classmethod
    def _check_hub_url(cls, url: HttpUrl | None) -> HttpUrl | None:
        if url and (url.username or url.password or url.query or url.fragment):
            raise ValueError("give a URL without credentials, a query or a fragment")
        return url

    @model_validator(mode="after")
    def _check_hub_url_exists(self) -> Self:
        if self.hub_token and not self.hub_url:
            raise ValueError("DRAFTWISE_HUB_TOKEN is set, so set DRAFTWISE_HUB_URL too")
        return self

    @model_validator(mode="after")
    def _check_read_keys_exist(self) -> Self:
        if self.reads_need_key and not self.api_keys:
            raise ValueError("DRAFTWISE_READS_NEED_KEY is set, so set DRAFTWISE_API_KEYS too")
        return self


def read_settings() -> Settings:
    """Read the settings from the environment. An `InvalidInputError` names the invalid variable."""
    try:
        return Settings()
    except ValidationError as error:
        first_error = error.errors()[0]
        prefix = f"DRAFTWISE_{str(first_error['loc'][0]).upper()}: " if first_error["loc"] else ""
        raise InvalidInputError(f"{prefix}{describe_validation_error(first_error)}") from None
