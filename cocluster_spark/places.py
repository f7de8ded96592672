"""Paths, URIs and the platform that they are opened on."""

import os
import re
from urllib.parse import unquote, urlsplit


def is_uri(name: str) -> bool:
    return re.match(r"[a-z][a-z0-9]+:/", name) is not None


def without_file_scheme(name: str) -> str:
    return unquote(urlsplit(name).path) if name.startswith("file:") else name


def without_credentials(location: str) -> str:
    return re.sub(r"(?<=//)[^/@]*:[^/@]*@", "", location)


def as_glob(path: str) -> str:
    """The pattern by which Spark finds just this path."""
    return re.sub(r"[\\*?\[\]{}]", r"\\\g<0>", path)


def on_databricks() -> bool:
    return "DATABRICKS_RUNTIME_VERSION" in os.environ
