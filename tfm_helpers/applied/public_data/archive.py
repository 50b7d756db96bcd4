"""Reading one file from a downloaded source archive."""

import io
import tarfile

from .download import PublicFile, fetch


def read_member(file: PublicFile, member: str) -> bytes:
    """Return one file of a tar archive, unpacking nothing to disk."""
    # As a stream, the archive is decompressed once, and only as far as that file.
    with tarfile.open(fileobj=io.BytesIO(fetch(file)), mode="r|*") as archive:
        for entry in archive:
            if entry.name == member and (content := archive.extractfile(entry)):
                return content.read()
    raise ValueError(f"{file.name} holds no regular file called {member}.")
