"""Downloading a data set, with checksums and retries."""

import hashlib
import http.client
import os
import urllib.request
from collections.abc import Sequence

from tenacity import Retrying, retry_if_exception_type, stop_after_attempt, wait_exponential

from effsharp.experiments.specs.config import Downloads
from effsharp.experiments.specs.data_files import DataFiles
from effsharp.files import atomic_writer, write_text


class DownloadError(Exception):
    pass


def is_offline() -> bool:
    return os.environ.get("EFFSHARP_OFFLINE", "").lower() not in ("", "0", "false", "no")


def attempt_download(
    files: DataFiles, mirrors: Sequence[str], settings: Downloads, outcome: str
) -> None:
    """Download, and write to `outcome` what went wrong. A failure must not stop the other jobs."""
    try:
        download(files, mirrors, settings)
    except DownloadError as error:
        write_text(outcome, str(error))
    else:
        write_text(outcome, "")


def download(files: DataFiles, mirrors: Sequence[str], settings: Downloads) -> None:
    """Fetch the files that are absent. A file appears under its name only once it is verified."""
    retrying = Retrying(
        stop=stop_after_attempt(settings.attempts),
        wait=wait_exponential(multiplier=0.5),
        retry=retry_if_exception_type(DownloadError),
        reraise=True,
    )
    for name in files.absent():
        content = retrying(_fetch, name, files.checksums[name], mirrors, settings.timeout)
        try:
            with atomic_writer(files.folder / name) as stream:
                stream.write(content)
        except OSError as error:
            raise DownloadError(f"cannot write to {files.folder}: {error.strerror}") from None


def _fetch(name: str, checksum: str, mirrors: Sequence[str], timeout: float) -> bytes:
    faults = []
    for mirror in mirrors:
        url = f"{mirror.rstrip('/')}/{name}"
        try:
            with urllib.request.urlopen(url, timeout=timeout) as response:
                content: bytes = response.read()
        except (OSError, ValueError, http.client.HTTPException) as error:
            faults.append(f"{url}: {error}")
        else:
            if hashlib.md5(content, usedforsecurity=False).hexdigest() == checksum:
                return content
            faults.append(f"{url}: wrong checksum")
        print(faults[-1], flush=True)
    raise DownloadError(faults[-1] if faults else "the config lists no mirror")
