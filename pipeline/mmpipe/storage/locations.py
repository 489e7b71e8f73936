"""From a path or URL in the config to its store."""

import os
from collections.abc import Mapping
from typing import Any

from mmpipe.errors import ConfigError
from mmpipe.storage.stores import LocalStore, Store


def locate(location: str, options: Mapping[str, Any], key: str) -> tuple[Store, str]:
    """Split a path or URL into (store, path within it). `key` names the setting in errors."""
    if "://" not in location:
        return LocalStore(), os.path.abspath(location)
    # Imported here, as they would add a twentieth to a small run on a disk.
    import fsspec

    from mmpipe.storage.http import HttpStore
    from mmpipe.storage.remote import HubStore, RemoteStore, option_error
    from mmpipe.storage.s3 import S3Store

    try:
        fs, path = fsspec.url_to_fs(location, **options)
    except ImportError as error:
        remedy = "install mmpipe[s3]" if "s3" in str(error).lower() else str(error)
        raise ConfigError(f"{key}: {location} needs another package: {remedy}") from None
    except (KeyError, TypeError, ValueError) as error:
        unusable = ConfigError(f"{key}: cannot use {location}: {error}")
        raise option_error(key, error) or unusable from None
    path = path.rstrip("/") or path
    protocols = [fs.protocol] if isinstance(fs.protocol, str) else fs.protocol
    if "file" in protocols:
        return LocalStore(), path
    stores: dict[str, type[RemoteStore]] = {"s3": S3Store, "http": HttpStore, "hf": HubStore}
    store = next((stores[each] for each in protocols if each in stores), RemoteStore)
    return store(location, options, key), path
