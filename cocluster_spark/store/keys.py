"""The key that visitors' ids are hashed with."""

import os
import secrets
from pathlib import Path

from cocluster_spark.errors import InputError
from cocluster_spark.places import on_databricks
from cocluster_spark.store.delta import Store

KEY_VARIABLE = "COCLUSTER_KEY"
KEY_FILE = ".cocluster-key"


def find_key(store: Store, given: str | None) -> str | None:
    """The key from the argument, the environment, Databricks or DEST's folder. None if that has none yet."""
    if key := given or os.environ.get(KEY_VARIABLE):
        return key
    if store.folder is None and on_databricks():
        return _databricks_secret()
    if store.folder is None:
        raise InputError(
            f"{store.location} is not a local folder, so no hashing key can be kept in it. Set {KEY_VARIABLE} to "
            "a long random secret (openssl rand -hex 32), or pass key=, and use the same one for every load."
        )
    path = store.folder / KEY_FILE
    try:
        return path.read_text().strip() or None
    except FileNotFoundError:
        return None
    except OSError as error:
        raise InputError(
            f"Cannot read {path}: {error.strerror}. Run as its owner, or set {KEY_VARIABLE}."
        ) from None


def _databricks_secret() -> str:
    """Serverless compute has no way to put a secret in the environment."""
    try:
        from databricks.sdk.runtime import dbutils

        return dbutils.secrets.get("cocluster", "key")
    except Exception as error:
        raise InputError(
            f"Cannot read the hashing key ({type(error).__name__}). Store a long random secret as `key` in the "
            f"secret scope `cocluster` (docs/databricks.md), or set {KEY_VARIABLE}, or pass key=."
        ) from error


def new_key() -> str:
    return secrets.token_hex(32)


def keep_key(folder: Path, key: str) -> None:
    """Save a new key beside the tables, readable by its owner only."""
    with open(folder / KEY_FILE, "w", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
        file.write(key + "\n")
        file.flush()
        os.fsync(file.fileno())
