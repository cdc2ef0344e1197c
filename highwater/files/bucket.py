"""Blobs in an S3 bucket. Only a store that uses one imports this, and with it boto3."""

import io
import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from pathlib import Path
from typing import IO, Any

import boto3
from boto3.s3.transfer import TransferConfig
from botocore import exceptions
from botocore.config import Config

from highwater.files.places import BlobError, BlobMissing, Place, chunks_of, name_of

# One part at a time, which bounds the memory. Callers send several files at once.
_TRANSFER = TransferConfig(use_threads=False, preferred_transfer_client="classic")
# An upload in parts that is this old was killed.
_ABANDONED = timedelta(days=1)
_CREDENTIALS = "Check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE"
_ENDPOINT = "Check the network, AWS_ENDPOINT_URL and AWS_DEFAULT_REGION"
_DENIED = f"access is denied. {_CREDENTIALS}, and allow them to list, get, put and delete there"
# The library's and the server's own words are never shown: they can quote a key or the endpoint.
_BY_CODE = {
    "NoSuchBucket": "there is no such bucket. Create it or check its name",
    "InvalidAccessKeyId": f"the server does not know the access key. {_CREDENTIALS}",
    "SignatureDoesNotMatch": f"the secret key is wrong. {_CREDENTIALS}",
    "ExpiredToken": "the credentials have expired. Renew them",
    "RequestTimeTooSkewed": "this machine's clock is wrong. Set it",
    "InvalidObjectState": "the file is in cold storage. Restore it there",
    "AccessDenied": _DENIED,
    "403": _DENIED,
}
_BY_TYPE = (
    (exceptions.NoCredentialsError, f"there are no credentials. {_CREDENTIALS}"),
    (exceptions.PartialCredentialsError, f"a part of the credentials is missing. {_CREDENTIALS}"),
    (exceptions.ProfileNotFound, "there is no such AWS profile. Check AWS_PROFILE"),
    (exceptions.ConfigParseError, "an AWS file cannot be parsed. Check those in ~/.aws"),
    (exceptions.SSLError, "the server's certificate is not trusted. Check AWS_CA_BUNDLE"),
    (exceptions.ConnectionError, f"the server cannot be reached. {_ENDPOINT}"),
    (exceptions.HTTPClientError, f"the connection broke. {_ENDPOINT}"),
    (exceptions.IncompleteReadError, f"the connection broke. {_ENDPOINT}"),
    (ValueError, f"an AWS setting is not valid. {_ENDPOINT}"),
)


class Bucket(Place):
    def __init__(self, url: str) -> None:
        super().__init__(url, Path(tempfile.gettempdir()))
        self._name, _, prefix = url.removeprefix("s3://").partition("/")
        self._prefix = f"{prefix}/" if prefix else ""
        with self._errors():
            self._s3 = _client(frozenset(os.environ.items()))

    def settle(self, earlier: Iterable[str] = ()) -> None:
        """What the server has accepted is durable."""

    def has(self, sha256: str) -> bool:
        with suppress(BlobMissing), self._errors():
            self._s3.head_object(**self._address(name_of(sha256)))
            return True
        return False

    @contextmanager
    def local(self, sha256: str) -> Iterator[Path]:
        with self._temporary() as (name, descriptor):
            with self.open(sha256) as file:
                for chunk in chunks_of(file):
                    self._write(descriptor, chunk)
            yield Path(name)

    def delete(self, sha256: str) -> None:
        with self._errors():
            self._s3.delete_object(**self._address(name_of(sha256)))

    def tidy(self) -> None:
        super().tidy()
        # The credentials may not allow it, and keeping files does not depend on it.
        with suppress(BlobError), self._errors():
            for upload in self._listed("list_multipart_uploads", "Uploads"):
                name = upload["Key"].removeprefix(self._prefix)
                is_ours = len(name) == 67 and name == name_of(name[3:])
                now = datetime.now(UTC)
                if is_ours and upload.get("Initiated", now) < now - _ABANDONED:
                    self._s3.abort_multipart_upload(
                        **self._address(name), UploadId=upload["UploadId"]
                    )

    def _names(self) -> list[str]:
        with self._errors():
            objects = self._listed("list_objects_v2", "Contents")
            return [its["Key"].removeprefix(self._prefix) for its in objects]

    def _listed(self, operation: str, field: str) -> Iterator[Any]:
        pages = self._s3.get_paginator(operation).paginate(Bucket=self._name, Prefix=self._prefix)
        return (entry for page in pages for entry in page.get(field, ()))

    def _open(self, name: str) -> IO[bytes]:
        return io.BufferedReader(_Download(self, name))

    def _put(self, temporary: str, descriptor: int, name: str) -> None:
        with self._writing(), Path(temporary).open("rb") as file, self._errors():
            self._s3.upload_fileobj(file, **self._address(name), Config=_TRANSFER)

    def _address(self, name: str) -> dict[str, str]:
        return {"Bucket": self._name, "Key": self._prefix + name}

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except exceptions.ClientError as error:
            code = str(error.response.get("Error", {}).get("Code"))
            if code in ("NoSuchKey", "404"):
                raise BlobMissing(
                    f"A file of the store is not in {self.location}. Check AWS_ENDPOINT_URL, put "
                    "it back, or import the file again."
                ) from None
            other = f"the server answered {code if code.isalnum() else 'with an error'}. Check it"
            raise self._failure(_BY_CODE.get(code, other)) from None
        except (exceptions.BotoCoreError, ValueError) as error:
            known = (words for kind, words in _BY_TYPE if isinstance(error, kind))
            other = f"{type(error).__name__}. Check your AWS settings"
            raise self._failure(next(known, other)) from None

    def _failure(self, cause_and_remedy: str) -> BlobError:
        _client.cache_clear()  # so that a process which keeps running sees mended credentials
        return BlobError(f"Cannot use {self.location}: {cause_and_remedy}, and run again.")


class _Download(io.RawIOBase):
    """An object as a file. Reading after a seek asks the server for the rest from there."""

    def __init__(self, bucket: Bucket, name: str) -> None:
        self._bucket, self._address, self._position = bucket, bucket._address(name), 0
        self._body: Any = None
        with bucket._errors():
            answer = bucket._s3.get_object(**self._address)
        self._body, self._size = answer["Body"], int(answer["ContentLength"])

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if self._position >= self._size:
            return 0
        with self._bucket._errors():
            if self._body is None:
                rest = f"bytes={self._position}-"
                self._body = self._bucket._s3.get_object(**self._address, Range=rest)["Body"]
            data = self._body.read(len(buffer))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + (0, self._position, self._size)[whence]
        if position != self._position:
            self._hang_up()
            self._position = position
        return position

    def close(self) -> None:
        self._hang_up()
        super().close()

    def _hang_up(self) -> None:
        if self._body is not None:
            self._body.close()
            self._body = None


@lru_cache(1)
def _client(_environment: frozenset[tuple[str, str]]) -> Any:
    """Making one is slow, and a page asks for many pictures. It lasts while the variables do."""
    config = Config(connect_timeout=10, retries={"mode": "standard"}, max_pool_connections=32)
    return boto3.Session().client("s3", config=config)
