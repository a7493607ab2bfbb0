"""Plain values and arrays in one versioned ZIP file. Its checksums show any damage."""

import io
import json
import math
import os
import secrets
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from jirt.errors import FileError

FORMAT = 1
_CONTENTS = "jirt.json"
_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError),  # to the bytes
    *(ValueError, LookupError, TypeError, AttributeError, StopIteration),  # to what they say
)


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once it is whole and on the disk."""
    path = Path(os.path.realpath(path))
    unfinished = path.with_name(f".{path.name[:100]}.{secrets.token_hex(4)}")
    try:
        with unfinished.open("xb") as file:
            if path.exists():
                unfinished.chmod(path.stat().st_mode)
            yield file
            file.flush()
            os.fsync(file.fileno())
        unfinished.replace(path)
    finally:
        unfinished.unlink(missing_ok=True)


def write(path: Path, contents: Mapping[str, Any]) -> None:
    try:
        with replacing(path) as file:
            _write(file, contents)
    except OSError as error:
        raise FileError(f'Cannot write "{path}": {error.strerror}. Choose a folder that you can write to.') from error


def packed(contents: Mapping[str, Any]) -> bytes:
    _write(file := io.BytesIO(), contents)
    return file.getvalue()


def _write(file: BinaryIO, contents: Mapping[str, Any]) -> None:
    arrays: list[np.ndarray] = []
    text = json.dumps({"format": FORMAT, **_encoded(contents, arrays)}, allow_nan=False)
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr(_CONTENTS, text)
        for k, array in enumerate(arrays):
            is_noise = array.dtype.kind == "f" and np.count_nonzero(array) > 0.9 * array.size
            name = zipfile.ZipInfo(f"{k}.npy") if is_noise else f"{k}.npy"  # the first is left uncompressed
            with archive.open(name, "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def read(path: Path) -> dict[str, Any]:
    try:
        file = path.open("rb")
    except OSError as error:
        raise FileError(f'Cannot open "{path}": {error.strerror}. Check the path.') from error
    return _read(file, path)


def unpacked(raw: bytes, origin: Path) -> dict[str, Any]:
    return _read(io.BytesIO(raw), origin)


def _read(file: BinaryIO, path: Path) -> dict[str, Any]:
    with file, as_damage(path), zipfile.ZipFile(file) as archive:
        contents = json.loads(archive.read(_CONTENTS))
        if contents["format"] > FORMAT:
            raise FileError(
                f'"{path}" was saved by a newer jirt ({contents.get("jirt")}), in format {contents["format"]}. '
                f"This one reads formats up to {FORMAT}: upgrade it."
            )
        return dict(_decoded(contents, archive))


@contextmanager
def as_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except FileError:
        raise
    except _DAMAGE as error:
        raise FileError(
            f'"{path}" is damaged, or is no result that jirt saved ({type(error).__name__}: {error}). Check the path.'
        ) from error


def _encoded(value: Any, arrays: list[np.ndarray]) -> Any:
    """What JSON lacks is an object with the one key "$array", "$number" or "$pairs". Tuples become lists."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, np.ndarray):
        arrays.append(value)
        return {"$array": len(arrays) - 1}
    if isinstance(value, Mapping):
        if all(isinstance(key, str) and not key.startswith("$") for key in value):
            return {key: _encoded(one, arrays) for key, one in value.items()}
        return {"$pairs": _encoded(list(value.items()), arrays)}
    if isinstance(value, list | tuple | range):
        return [_encoded(one, arrays) for one in value]
    if isinstance(value, float) and not math.isfinite(value):
        return {"$number": str(value)}
    return value if value is None or isinstance(value, str | int | float) else str(value)


def _decoded(value: Any, archive: zipfile.ZipFile) -> Any:
    if isinstance(value, list):
        return [_decoded(one, archive) for one in value]
    if not isinstance(value, dict):
        return value
    if "$array" in value:
        with archive.open(f"{value['$array']}.npy") as member:
            array = np.lib.format.read_array(member, allow_pickle=False)
            member.read()  # the checksum is tested at the end
        return array
    if "$number" in value:
        return float(value["$number"])
    return (
        dict(_decoded(value["$pairs"], archive))
        if "$pairs" in value
        else {key: _decoded(one, archive) for key, one in value.items()}
    )
