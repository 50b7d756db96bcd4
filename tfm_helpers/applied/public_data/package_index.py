"""Read files over the network the way pip is configured to: same indexes, proxy and certificates.

A source archive is only ever downloaded. Nothing in it is built, installed or imported.
"""

import ast
import logging
import os
import ssl
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit
from urllib.request import getproxies

from ...support.language import say

Settings = dict[str, str]

DEFAULT_INDEX = "the default index"  # unearth knows its address
_SECTIONS = ("global", "download", "install")  # of pip's files; a later one overrides an earlier
_SYNONYMS = {"default-timeout": "timeout", "pypi-url": "index-url"}


class Place(NamedTuple):
    """Somewhere that pip looks for packages."""

    option: str  # "index-url", "extra-index-url" or "find-links"
    address: str


def pip_settings() -> Settings:
    """Return pip's options by name, from its files and from the `PIP_*` variables, which win."""
    # pip prints nothing if it is not installed; the variables still apply then.
    listing = subprocess.run(
        [sys.executable, "-P", "-m", "pip", "config", "list"],
        env={**os.environ, "PYTHONIOENCODING": "utf-8", "PIP_QUIET": "0"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
    ).stdout
    options = []
    for section in _SECTIONS:
        for line in listing.splitlines():  # global.index-url='...'
            if line.startswith(f"{section}."):
                name, _, value = line.removeprefix(f"{section}.").partition("=")
                options.append((name, str(ast.literal_eval(value))))
    for name, value in os.environ.items():
        if name.startswith("PIP_"):
            options.append((name.removeprefix("PIP_").lower().replace("_", "-"), value))
    return {_SYNONYMS.get(name, name): value for name, value in options if value}


def places(settings: Settings) -> list[Place]:
    """List where pip would look."""
    found = [Place("find-links", link) for link in settings.get("find-links", "").split()]
    if settings.get("no-index", "").lower() in {"1", "y", "yes", "t", "true", "on"}:
        return found
    found.append(Place("index-url", settings.get("index-url", DEFAULT_INDEX)))
    extras = settings.get("extra-index-url", "").split()
    return found + [Place("extra-index-url", url) for url in extras]


def read_archive(place: Place, requirement: str, filename: str, settings: Settings) -> bytes:
    """Find the file called `filename` among the releases of `requirement`, and read it."""
    from unearth import PackageFinder

    address = place.address
    if address == DEFAULT_INDEX:
        address = PackageFinder().sources[0]["url"]
    elif "://" not in address:
        address = Path(address).expanduser().resolve(strict=True).as_uri()
    with _client(address, settings, address) as client, _unearth_warnings() as records:
        if place.option == "find-links":
            finder = PackageFinder(client, find_links=[address], ignore_compatibility=True)
        else:
            finder = PackageFinder(client, index_urls=[address], ignore_compatibility=True)
        links = [match.link for match in finder.find_matches(requirement)]
        complaints = [record.getMessage() for record in records]
    for link in links:
        if link.filename == filename:
            return read_url(link.url_without_fragment, settings, index=address)
    raise LookupError(
        complaints[-1] if complaints else say("does not list {filename}", filename=filename)
    )


def read_url(url: str, settings: Settings, index: str | None = None) -> bytes:
    """Read an address. The credentials in `index` are sent only if it is on the same host."""
    with _client(url, settings, index or url) as client:
        response = client.get(url)
    if response.status_code != 200:
        raise ConnectionError(f"HTTP {response.status_code} {response.reason_phrase}")
    return response.content


@contextmanager
def without_spare_socks() -> Iterator[None]:
    """Hide a SOCKS `all_proxy` that stands beside `https_proxy`, as Clash and GNOME set them.

    pip never gets as far as that proxy, but no httpx client can be made while it is set.
    """
    proxies = getproxies()
    spare = "https" in proxies and proxies.get("all", "").startswith("socks")
    names = [name for name in os.environ if spare and name.lower() == "all_proxy"]
    hidden = {name: os.environ.pop(name) for name in names}
    try:
        yield
    finally:
        os.environ.update(hidden)


@without_spare_socks()
def _client(url: str, settings: Settings, index: str) -> Any:
    from unearth.auth import MultiDomainBasicAuth
    from unearth.fetchers import PyPIClient

    parts = urlsplit(url)
    host_and_port = parts.netloc.rpartition("@")[2]
    trusted = not {parts.hostname, host_and_port}.isdisjoint(
        settings.get("trusted-host", "").split()
    )
    verify: ssl.SSLContext | bool = not trusted
    if not trusted and parts.scheme != "file" and "cert" in settings:
        cert = Path(settings["cert"]).expanduser()
        verify = ssl.create_default_context(
            cafile=None if cert.is_dir() else cert, capath=cert if cert.is_dir() else None
        )
    proxy = settings.get("proxy")
    client: Any = PyPIClient(
        verify=verify,
        proxy=f"http://{proxy}" if proxy and "://" not in proxy else proxy,
        timeout=float(settings.get("timeout", 15)),
        auth=MultiDomainBasicAuth(prompting=False, index_urls=[index]),
        follow_redirects=True,
    )
    if trusted:  # Not through `trusted_hosts=`, which would send these requests past the proxy.
        client.iter_secure_origins = lambda: [("*", "*", "*")]
    return client


@contextmanager
def _unearth_warnings() -> Iterator[list[logging.LogRecord]]:
    """Collect what unearth logs about a page that it cannot read, which it would else print."""
    logger = logging.getLogger("unearth")
    handler = BufferingHandler(capacity=1000)
    handler.setLevel(logging.WARNING)
    logger.addHandler(handler)
    try:
        yield handler.buffer
    finally:
        logger.removeHandler(handler)
