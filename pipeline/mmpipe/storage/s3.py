"""S3, by its own operations.

s3fs imitates a disk, and so lists parent prefixes that a narrow policy denies, and makes several
requests where one will do. It is used here for its options, credentials and connection.
"""

import os
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from http import HTTPStatus
from typing import Any, BinaryIO

import fsspec
from fsspec.asyn import sync

from mmpipe.errors import StorageError, http_status
from mmpipe.storage.remote import Answer, RemoteStore
from mmpipe.storage.stores import Entry, FileVersion

PART_BYTES = 64 << 20  # a larger file is a multipart upload
_DELETES_AT_ONCE = 1000
_UPLOAD_MARK = "upload"  # metadata that tells which upload made an object


@dataclass(frozen=True)
class S3Store(RemoteStore):
    """A bucket of S3, or of a server that speaks its protocol."""

    reads_conditionally = True

    @property
    def fs(self) -> Any:
        # Each request is retried in one place. The libraries' own retries would multiply those.
        config = {"retries": {"total_max_attempts": 1}, **(self.options.get("config_kwargs") or {})}
        fs = fsspec.url_to_fs(self.url, **{**self.options, "config_kwargs": config})[0]
        fs.retries = 1
        return fs

    def without_query(self, path: str) -> str:
        return path.partition("?versionId=")[0]

    def entry(self, path: str) -> Entry | None:
        if "VersionId" in self._address(path):
            return Entry(path, False, version) if (version := self.version(path)) else None
        try:
            is_prefix = self._has_keys_under(path)
        except StorageError:
            if version := self._head_if_allowed(path):  # a public file in a private bucket
                return Entry(path, False, version)
            raise
        version = self._head_if_allowed(path)
        if is_prefix:
            return Entry(path, True, version if version and version.size else None)
        if version is None:
            return None
        entry = Entry(path, False, version)
        return entry if version.size or "." in entry.name else Entry(path, True, None)

    def version(self, path: str) -> FileVersion | None:
        head = self._head(path)
        return _version(head["ContentLength"], head) if head else None

    def read(self, path: str) -> bytes | None:
        return self._if_there(path, lambda: self._get(path))

    def write(self, path: str, data: bytes) -> None:
        self._call("write", "put_object", path, Body=data)

    def create(self, path: str, data: bytes) -> bool:
        def put() -> int | None:
            try:
                self.fs.call_s3("put_object", **self._address(path), Body=data, IfNoneMatch="*")
            except OSError as error:
                status = http_status(error)
                if status not in (HTTPStatus.PRECONDITION_FAILED, HTTPStatus.NOT_IMPLEMENTED):
                    raise
                return status
            return None

        refusal = self._request("write", path, put)
        if refusal == HTTPStatus.NOT_IMPLEMENTED and self.version(path) is None:
            self.write(path, data)  # the most that a store without conditional writes allows
        return refusal is None or self.read(path) == data  # a retry may find our own first try

    def commit(self, draft: BinaryIO, path: str, staging: str) -> str | None:
        size = draft.seek(0, os.SEEK_END)
        draft.seek(0)
        if size > PART_BYTES:
            return self._upload_parts(draft, path)
        return _version(size, self._call("write", "put_object", path, Body=draft.read())).etag

    def remove(self, paths: Iterable[str]) -> None:
        paths = list(paths)
        for start in range(0, len(paths), _DELETES_AT_ONCE):
            batch = paths[start : start + _DELETES_AT_ONCE]
            if len(batch) == 1 or not self._delete_together(batch):
                super().remove(batch)

    def _address(self, path: str) -> dict[str, str]:
        bucket, key, version = self.fs.split_path(path)
        return {"Bucket": bucket, "Key": key} | ({"VersionId": version} if version else {})

    def _call(self, verb: str, operation: str, path: str, **arguments: Any) -> Any:
        """Send one operation on an object."""
        fs, address = self.fs, self._address(path)
        call = partial(fs.call_s3, operation, **address, **fs.req_kw, **arguments)
        return self._request(verb, path, call)

    def _head(self, path: str) -> Any:
        return self._if_there(path, lambda: self._call("read", "head_object", path))

    def _get(self, path: str, **conditions: str) -> bytes:
        fs, address = self.fs, self._address(path)

        def get() -> bytes:
            body = fs.call_s3("get_object", **address, **fs.req_kw, **conditions)["Body"]
            return bytes(sync(fs.loop, _read_body, body))

        return self._request("read", path, get)

    def _fetch(self, path: str, version: FileVersion | None, start: int, stop: int) -> bytes:
        unchanged = {"IfMatch": version.tag} if version and version.is_etag else {}
        return self._get(path, Range=f"bytes={start}-{stop - 1}", **unchanged)

    def _if_there(self, path: str, read: Callable[[], Answer]) -> Answer | None:
        """Read an object, or return None. Under some policies, a missing one is forbidden."""
        try:
            return read()
        except FileNotFoundError:
            return None
        except StorageError:
            with suppress(StorageError):
                key = self._address(path)["Key"]
                page = next(self._pages(path, key, MaxKeys=1))
                if key not in (each["Key"] for each in page.get("Contents", [])):
                    return None
            raise

    def _head_if_allowed(self, path: str) -> FileVersion | None:
        """Look for an object that may be a bare prefix, which a policy for `prefix/*` denies."""
        with suppress(StorageError):
            return self.version(path) if self._address(path)["Key"] else None
        with suppress(StorageError):  # if it exists, then reading it will say what is wrong
            key = self._address(path)["Key"]
            for each in next(self._pages(path, key, MaxKeys=1)).get("Contents", []):
                return _version(each["Size"], each) if each["Key"] == key else None
        return None

    def _prefix(self, folder: str) -> str:
        return self._address(f"{folder}/_")["Key"].removesuffix("_")

    def _pages(self, path: str, prefix: str, **options: Any) -> Iterator[dict[str, Any]]:
        """List the keys that start with a prefix, in the bucket of `path`."""
        fs, bucket = self.fs, self._address(path)["Bucket"]
        call = partial(fs.call_s3, "list_objects_v2", Bucket=bucket, Prefix=prefix, **fs.req_kw)
        while True:
            page = self._request("list", path, partial(call, **options))
            yield page
            if not page.get("IsTruncated"):
                return
            options["ContinuationToken"] = page["NextContinuationToken"]

    def _has_keys_under(self, folder: str) -> bool:
        with suppress(FileNotFoundError):
            prefix = self._prefix(folder)
            return any(page.get("Contents") for page in self._pages(folder, prefix, MaxKeys=1))
        return False

    def _list(self, folder: str) -> list[Entry]:
        prefix, entries = self._prefix(folder), []
        for page in self._pages(folder, prefix, Delimiter="/"):
            for each in page.get("Contents", []):
                if name := each["Key"].removeprefix(prefix).rstrip("/"):
                    entries.append(Entry(f"{folder}/{name}", False, _version(each["Size"], each)))
            for each in page.get("CommonPrefixes", []):
                name = each["Prefix"].removeprefix(prefix).removesuffix("/")
                # As on a disk, `a//b` is in the folder `a`.
                path = f"{folder}/{name}"
                entries += [Entry(path, True, None)] if name else self._list(path)
        return entries

    def _upload_parts(self, draft: BinaryIO, path: str) -> str | None:
        given, mark = self.fs.s3_additional_kwargs, uuid.uuid4().hex
        metadata = {**given.get("Metadata", {}), _UPLOAD_MARK: mark}
        upload = self._call("write", "create_multipart_upload", path, Metadata=metadata)["UploadId"]
        call = partial(self._call, "write", path=path, UploadId=upload)
        # An upload that names an algorithm must list each part's checksum at the end.
        listed = "ETag", f"Checksum{given.get('ChecksumAlgorithm', 'SHA256').upper()}"
        try:
            parts = []
            for number, data in enumerate(iter(partial(draft.read, PART_BYTES), b""), 1):
                answer = call("upload_part", PartNumber=number, Body=data)
                parts.append({"PartNumber": number} | {k: answer[k] for k in listed if k in answer})
            try:
                answer = call("complete_multipart_upload", MultipartUpload={"Parts": parts})
            except StorageError:  # MinIO refuses to repeat a completion whose answer was lost
                answer = self._head(path)
                if not answer or answer["Metadata"].get(_UPLOAD_MARK) != mark:
                    raise
        except BaseException:
            with suppress(Exception):
                call("abort_multipart_upload")
            raise
        return _version(draft.tell(), answer).etag

    def _delete_together(self, paths: list[str]) -> bool:
        """Delete objects in one request. False if that failed for any, as not all servers can."""
        fs, addresses = self.fs, list(map(self._address, paths))
        listed = {"Objects": [{"Key": each["Key"]} for each in addresses], "Quiet": True}
        call = partial(fs.call_s3, "delete_objects", Bucket=addresses[0]["Bucket"], Delete=listed)
        with suppress(StorageError):
            return not self._request("delete", paths[0], call).get("Errors")
        return False


async def _read_body(body: Any) -> Any:
    try:
        return await body.read()
    finally:
        body.close()


def _version(size: int, answer: dict[str, Any]) -> FileVersion:
    etag = answer.get("ETag", "")
    is_strong = bool(etag) and not etag.startswith("W/")
    return FileVersion(size, etag or str(answer.get("LastModified", "")), is_strong)
