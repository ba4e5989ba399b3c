"""Where a fleet keeps its data: a shared folder or a bucket. Each file is written once, under a new name."""

import io
import os
import shutil
import ssl
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Final, Protocol
from urllib.parse import urlsplit

import urllib3
from minio import Minio
from minio.error import MinioException, S3Error

from toolpulse.config import Settings
from toolpulse.config.fleet import BucketSettings
from toolpulse.errors import ToolPulseError
from toolpulse.fleet.jetstream.connection import UnavailableError
from toolpulse.store.layout import OWNER_ONLY_FOLDER, Layout, sync

TIMEOUT: Final = urllib3.Timeout(connect=5, read=20)
RETRIES: Final = urllib3.Retry(total=3, backoff_factor=0.2, status_forcelist=(500, 502, 503, 504))
CONNECTIONS: Final = 32


class Storage(Protocol):
    """Names are relative paths. Every method may raise UnavailableError."""

    def write(self, name: str, content: bytes) -> None: ...

    def read(self, name: str) -> bytes: ...

    def list(self, folder: str) -> list[str]: ...

    def delete(self, name: str) -> None: ...

    def upload(self, name: str, source: Path) -> None:
        """Stores a data file. `source` may become a link to it."""

    def link(self, name: str, target: Path) -> None:
        """Makes a data file readable at `target`. Raises FileNotFoundError if the storage lacks it."""


def open_storage(settings: Settings) -> Storage:
    fleet = settings.fleet
    if fleet.s3:
        return Bucket(fleet.s3, fleet.name, Layout(settings.data_dir).tables)
    if fleet.folder:
        if not fleet.folder.is_dir():
            raise ToolPulseError(f"fleet.folder: there is no folder {fleet.folder}. Create or mount it.")
        return Folder(fleet.folder / fleet.name)
    raise ToolPulseError("A fleet's monitors need somewhere to keep its data. Set fleet.folder or fleet.s3.")


class Folder:
    """Data files are read where they lie, through symbolic links."""

    def __init__(self, root: Path) -> None:
        self._root = root

    def __str__(self) -> str:
        return str(self._root)

    def write(self, name: str, content: bytes) -> None:
        with self._creating(name) as draft:
            draft.write_bytes(content)

    def read(self, name: str) -> bytes:
        with self._using():
            return (self._root / name).read_bytes()

    def list(self, folder: str) -> list[str]:
        def refuse(error: OSError) -> None:
            if not isinstance(error, FileNotFoundError):
                raise error

        with self._using():
            walk = os.walk(self._root / folder, onerror=refuse)
            return [f"{Path(at).relative_to(self._root)}/{name}" for at, _, names in walk for name in names]

    def delete(self, name: str) -> None:
        with self._using():
            (self._root / name).unlink(missing_ok=True)

    def upload(self, name: str, source: Path) -> None:
        with self._creating(name) as draft:
            shutil.copyfile(source, draft)
        self.link(name, draft := source.with_suffix(".link"))
        draft.replace(source)

    def link(self, name: str, target: Path) -> None:
        with self._using():
            (self._root / name.partition("/")[0]).stat()  # or an empty mount would seem to have lost it all
        (self._root / name).stat()
        target.symlink_to(self._root / name)

    @contextmanager
    def _creating(self, name: str) -> Iterator[Path]:
        """A draft that a crash leaves behind lies in the file's top folder, and is swept from there."""
        path, draft = self._root / name, self._root / name.partition("/")[0] / f"{uuid.uuid4().hex}.draft"
        with self._using():
            self._root.mkdir(OWNER_ONLY_FOLDER, exist_ok=True)
            path.parent.mkdir(parents=True, exist_ok=True)
            yield draft
            sync(draft)
            draft.replace(path)
            sync(path.parent)

    @contextmanager
    def _using(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise UnavailableError(f"Cannot use {error.filename or self}: {error.strerror}") from error


class Bucket:
    """DuckDB reads only local files here, so data files are copied. `mirror` holds those that already are."""

    def __init__(self, settings: BucketSettings, prefix: str, mirror: Path) -> None:
        self._bucket, self._prefix, self._mirror = settings.bucket, f"{prefix}/", mirror
        address = urlsplit(settings.url)
        try:
            tls = ssl.create_default_context(cafile=settings.ca_file)
            self._client = Minio(
                settings.url.partition("://")[2].rstrip("/"),
                access_key=settings.access_key,
                secret_key=settings.secret_key.get_secret_value().strip(),
                secure=address.scheme == "https",
                region=settings.region,
                http_client=urllib3.PoolManager(
                    timeout=TIMEOUT, retries=RETRIES, maxsize=CONNECTIONS, ssl_context=tls
                ),
            )
        except (OSError, ValueError) as error:
            raise ToolPulseError(f"Cannot use the settings in fleet.s3: {error}") from None

    def __str__(self) -> str:
        return f"s3://{self._bucket}/{self._prefix}"

    def write(self, name: str, content: bytes) -> None:
        with self._using():
            self._client.put_object(self._bucket, self._prefix + name, io.BytesIO(content), len(content))

    def read(self, name: str) -> bytes:
        with self._using():
            return self._get(name)

    def list(self, folder: str) -> list[str]:
        with self._using():
            found = self._client.list_objects(self._bucket, f"{self._prefix}{folder}/", recursive=True)
            return [str(each.object_name).removeprefix(self._prefix) for each in found if not each.is_dir]

    def delete(self, name: str) -> None:
        with self._using():
            self._client.remove_object(self._bucket, self._prefix + name)

    def upload(self, name: str, source: Path) -> None:
        self.write(name, source.read_bytes())

    def link(self, name: str, target: Path) -> None:
        with suppress(OSError):
            return os.link(self._mirror / name.partition("/tables/")[2], target)
        with self._using():
            try:
                content = self._get(name)
            except S3Error as error:
                if error.code != "NoSuchKey":
                    raise
                raise FileNotFoundError(name) from None
        target.write_bytes(content)
        return sync(target)

    def _get(self, name: str) -> bytes:
        response = self._client.get_object(self._bucket, self._prefix + name)
        try:
            return response.read()
        finally:
            response.release_conn()

    @contextmanager
    def _using(self) -> Iterator[None]:
        try:
            yield
        except (MinioException, urllib3.exceptions.HTTPError) as error:
            cause = error.code if isinstance(error, S3Error) else getattr(error, "reason", None) or error
            raise UnavailableError(f"Cannot use {self}: {cause}") from None
