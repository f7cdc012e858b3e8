"""Reaching object stores: polars reads and writes the files, and obstore lists and deletes them."""

import re
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar
from urllib.parse import urlsplit

import polars as pl

from polars_fe.errors import FeatureError, optional

Result = TypeVar("Result")

_SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9+.-]+):[/\\]")
_STORES = ("s3", "s3a", "gs", "az", "azure", "abfs", "abfss", "adl")
_SECONDS_BEFORE_ATTEMPTS = (0, 0.5, 2, 8)
_PUBLIC_OPTION = re.compile("region|endpoint|allow_http|retr|timeout|virtual_hosted|account_name")
_POLARS_OPTION = re.compile("max_retries|retry_.*|file_cache_ttl")


def is_url(path: str) -> bool:
    """Whether it is the URL of an object store. Any other scheme is refused, or it would pass for a local folder."""
    found = _SCHEME.match(path)
    if found and not (found[1].lower() in _STORES and path.startswith("//", found.end(1) + 1)):
        remedy = f"give a path that every worker has mounted, or a URL that starts with {', '.join(_STORES)} and ://"
        raise FeatureError(f"cannot reach a path that starts with {found[0]!r}; {remedy}")
    if found and ":" in urlsplit(path).netloc:
        raise FeatureError("a URL may not hold a password or a port; give those in `storage_options`")
    return found is not None


class Access(NamedTuple):
    """The credentials of a run. They go to the workers, and into no file or message."""

    options: Mapping[str, Any] | None
    is_remote: bool

    def __repr__(self) -> str:
        return "<storage options>"

    def for_polars(self, path: str) -> dict[str, Any]:
        return {"storage_options": dict(self.options)} if self.options and is_url(path) else {}

    def attempt(self, job: Callable[..., Result], *arguments: Any) -> Result:
        """Stores fail now and then, so a job that uses one is tried a few times."""
        if not self.is_remote:
            return job(*arguments)
        failures = (OSError, pl.exceptions.ComputeError, optional("obstore.exceptions", extra="dask").BaseError)
        for seconds in _SECONDS_BEFORE_ATTEMPTS:
            time.sleep(seconds)
            try:
                return job(*arguments)
            except failures as error:
                reason = str(error).partition("\n")[0]
        for option, value in (self.options or {}).items():
            if str(value) and not _PUBLIC_OPTION.search(option.lower()):
                reason = reason.replace(str(value), "***")
        reason = re.sub(r"(https?://[^\s?]+)\?\S+", r"\1", reason)  # A query may hold a signature.
        raise FeatureError(
            f"failed {len(_SECONDS_BEFORE_ATTEMPTS)} times: {reason}; check the URLs and `storage_options`"
        )

    def sizes(self, folder: str) -> dict[str, int]:
        """The size of every object under a URL."""
        root, prefix = _split(folder)
        listed = self._store(root).list(prefix.rstrip("/") or None)
        return {f"{root}/{each['path']}": each["size"] for page in listed for each in page}

    def delete(self, urls: Sequence[str]) -> None:
        if urls:
            self._store(_split(urls[0])[0]).delete([_split(url)[1] for url in urls])

    def _store(self, root: str) -> Any:
        config = {}
        for option, value in (self.options or {}).items():
            if not (_POLARS_OPTION.fullmatch(key := option.lower()) or key.endswith("allow_http")):
                config[key] = str(value)
        # As in polars, an endpoint is used as it is given.
        settings = {"client_options": {"allow_http": True}, "retry_config": {"max_retries": 2}}
        return optional("obstore.store", extra="dask").from_url(root, config=config, **settings)


def _split(url: str) -> tuple[str, str]:
    """The bucket's URL, and the key."""
    scheme, _, rest = url.partition("://")
    bucket, _, key = rest.partition("/")
    return f"{scheme}://{bucket}", key
