"""The file format of bundles.

A header of 52 bytes, which no later format will change: the magic, the format, the length of the rest, and the
SHA-256 of the rest. The rest is the manifest's length, the manifest as JSON, and the images end to end. Format 2 adds
host functions, whose library follows its image; a bundle without any is written in format 1. A symbol's layout is
optional in both, and a reader that does not know of it passes it over. Each image says itself which CUDA built it,
so one target may have several, the newest first.
Nothing is compressed, since compressors do not promise the same bytes from one release to the next.
"""

from __future__ import annotations

import dataclasses
import hashlib
import json
import struct
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from ..arch import Target
from ..errors import BinaryError
from .formats import cuda_major
from .formats import read as read_image
from .layout import Field
from .manifest import check_manifest
from .model import Binary, compiler_name
from .signature import HostFacts, Parameter, Symbol
from .window import MAX_IMAGE_BYTES, Window

MAGIC = b"\x89WKB\r\n\x1a\n"  # A transfer in text mode damages this at once.
FORMAT = 2
MAX_BYTES = MAX_IMAGE_BYTES
_HEADER = struct.Struct("<8sIQ32s")
_LENGTH = struct.Struct("<Q")


class Image(NamedTuple):
    target: str
    compiler: str
    """Its identity, which starts with its name. It is empty for imported code."""
    symbols: Mapping[str, Symbol]
    state: tuple[str, ...]
    data: bytes
    library: bytes = b""
    layouts: Mapping[str, tuple[Field, ...]] = {}

    def binary(self, target: Target) -> Binary:
        """Every build of a source repeats its plain kernels, so only the ones that were asked for are listed."""
        whole, asked = read_image(self.data, target), {symbol.symbol for symbol in self.symbols.values()}
        asked.update(kernel for symbol in self.symbols.values() if symbol.host for kernel in symbol.host.kernels)
        kernels = {symbol: used for symbol, used in whole.kernels.items() if symbol in asked}
        return dataclasses.replace(
            whole,
            kernels=kernels,
            symbols=self.symbols,
            state=self.state,
            cached=True,
            compiler=compiler_name(self.compiler),
            library=self.library,
            layouts=self.layouts,
        )


class Unit(NamedTuple):
    """One module. Of its source and headers there are only digests."""

    name: str
    source: str
    defines: tuple[str, ...]
    options: tuple[str, ...]
    headers: Any
    images: Sequence[Image]


class Contents(NamedTuple):
    units: Sequence[Unit]
    tunings: Sequence[Any]


def pack(contents: Contents) -> bytes:
    units = [{**unit._asdict(), "images": list(map(_describe, unit.images))} for unit in contents.units]
    manifest = json.dumps({"modules": units, "tunings": contents.tunings}, sort_keys=True).encode()
    every = [image for unit in contents.units for image in unit.images]
    body = b"".join([_LENGTH.pack(len(manifest)), manifest, *(part for it in every for part in (it.data, it.library))])
    return (
        _HEADER.pack(MAGIC, FORMAT if any(it.library for it in every) else 1, len(body), hashlib.sha256(body).digest())
        + body
    )


def unpack(data: Window) -> Contents:
    if not len(data) or not MAGIC.startswith(data[: len(MAGIC)]):
        raise BinaryError("it is no bundle" if len(data) else "it is empty")
    _, version, size, checksum = data.unpack(_HEADER.format, 0, "it")
    if not 1 <= version <= FORMAT:
        raise BinaryError(f"it has format {version}, and this warpkiln reads up to {FORMAT}; upgrade warpkiln")
    body = data.part(_HEADER.size, size, "it")[:]
    if len(data) != _HEADER.size + size or hashlib.sha256(body).digest() != checksum:
        raise BinaryError("it is damaged: its checksum does not match")
    try:
        return _contents(body)
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError, struct.error) as error:
        raise BinaryError(f"it is damaged: its manifest is not as format {version} has it ({error!r})") from None


def images(data: Window) -> Iterator[tuple[str, Image]]:
    """Each image, with a name for its module that tells it from one with other defines, or from a newer CUDA's."""
    for unit in unpack(data).units:
        majors = [cuda_major(image.data) for image in unit.images]
        for image, major in zip(unit.images, majors, strict=True):
            is_older = major and major < max(filter(None, majors))
            yield label(unit) + (f" (CUDA {major})" if is_older else ""), image


def label(unit: Unit) -> str:
    return " ".join([unit.name, *(f"-D{define}" for define in unit.defines), *unit.options])


def _describe(image: Image) -> dict[str, Any]:
    symbols = {name: _symbol_fields(symbol) for name, symbol in image.symbols.items()}
    for name, layout in image.layouts.items():
        symbols[name]["layout"] = [field.to_json() for field in layout]
    facts = {"target": image.target, "compiler": image.compiler, "state": image.state}
    library = {"library_bytes": len(image.library)} if image.library else {}
    return {**facts, **library, "symbols": symbols, "bytes": len(image.data)}


def _symbol_fields(it: Symbol) -> dict[str, Any]:
    fields = {"symbol": it.symbol, "is_kernel": it.is_kernel, "parameters": list(map(Parameter.to_json, it.parameters))}
    if it.host:
        fields["host"] = dataclasses.asdict(it.host) | {"result": it.host.result and it.host.result.to_json()}
    return fields


def _symbol(fields: Any) -> Symbol:
    if host := fields.get("host"):
        host = HostFacts(
            result=Parameter.from_json(host["result"]) if host["result"] else None,
            takes_stream=bool(host["takes_stream"]),
            uses_gpu=None if host["uses_gpu"] is None else bool(host["uses_gpu"]),
            memory=str(host["memory"]),
            state=tuple(map(str, host["state"])),
            kernels=tuple(map(str, host["kernels"])),
        )
    parameters = tuple(map(Parameter.from_json, fields["parameters"]))
    return Symbol(str(fields["symbol"]), bool(fields["is_kernel"]), parameters, host or None)


def _contents(body: bytes) -> Contents:
    position = _LENGTH.size + _LENGTH.unpack_from(body)[0]
    manifest = json.loads(body[_LENGTH.size : position])
    check_manifest(manifest)
    units = []
    for unit in manifest["modules"]:
        found = []
        for image in unit["images"]:
            symbols = {name: _symbol(fields) for name, fields in image["symbols"].items()}
            start, middle = position, position + image["bytes"]
            position = middle + image.get("library_bytes", 0)
            described = ((name, fields["layout"]) for name, fields in image["symbols"].items() if "layout" in fields)
            layouts = {name: tuple(map(Field.from_json, layout)) for name, layout in described}
            parts = body[start:middle], body[middle:position], layouts
            found.append(Image(str(image["target"]), str(image["compiler"]), symbols, tuple(image["state"]), *parts))
        settings = tuple(map(str, unit["defines"])), tuple(map(str, unit["options"]))
        units.append(Unit(str(unit["name"]), str(unit["source"]), *settings, unit["headers"], found))
    if position != len(body):
        raise ValueError("the images do not fill the file")
    return Contents(units, list(manifest["tunings"]))
