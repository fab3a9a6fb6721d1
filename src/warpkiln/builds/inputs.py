"""What a compile found on disk, and whether a compile would find the same now.

That takes the content of every header that was read, and the *absence* of every file that would have been read in
its place or that `__has_include` asked for. The compiler reports the first, and the directives of what it read give the
second. Paths are kept relative to the folders of the search path, by position, so the answer stays "the same" when a
project or an environment moves.
"""

from __future__ import annotations

import contextlib
import os
import stat
import time
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ..compilers import includes
from ..compilers.includes import Directives, Macros, Name, UnknownName, read_header
from ..compilers.request import Source
from ..store import digest

_ABSOLUTE = -1
_ABSENT, _FILE, _FOLDER = "absent", "file", "folder"
_TICK_NS = 2_000_000_000  # The coarsest clock of a file system.


class Inputs(NamedTuple):
    roots: Sequence[str]
    """The search path of the compile: the user's folders, then the compiler's."""
    pinned: bool
    """Whether something in the folders was reached by an absolute path, so that they may not move."""
    files: Sequence[tuple[int, str, str, str]]
    """Root, relative path, digest, and the stamp that spares reading the file again."""
    lookups: Sequence[tuple[int, str, str]]
    """Root, relative path, and what was there."""
    sought: Sequence[tuple[str, str, bool, bool]] = ()
    """What was sought in the user's folders although the user's files do not spell it out: the name of the
    user's header that sought it, if one did, and then the fields of a `Name`."""
    asks: bool = False
    """Whether the user's code uses `__has_include`."""
    doubt: str = ""
    """What makes this record incomplete, so that the build may not be used again."""

    def change(self, roots: Sequence[str]) -> str | None:
        """Why a compile with this search path might read something else now; None if it would not."""
        return self.edit(roots) or self.doubt or None

    def edit(self, roots: Sequence[str]) -> str | None:
        """The first difference between this record and the disk."""
        if len(roots) != len(self.roots) or (self.pinned and list(roots) != list(self.roots)):
            return "the include folders changed"
        prefixes = _prefixes(roots)
        path = ""
        for root, relative, content, stamp in self.files:
            previous, path = path, prefixes[root] + relative
            if path == previous:  # Below two nested folders, a file is listed once for each.
                continue
            try:
                if _stamp(status := os.stat(path)) != stamp and not _has_content(path, status, content):
                    return f"{path} changed"
            except OSError:
                return f"{path} is gone"
        for root, relative, state in self.lookups:
            path = prefixes[root] + relative
            if _state(path) != state:
                return f"{path} {'appeared' if state == _ABSENT else 'is gone'}"
        return None


def observe(source: Source, roots: Sequence[str], headers: Iterable[str], started_ns: int) -> tuple[Inputs, bool]:
    """The inputs of a compile that read `headers`, and whether all of them were at rest since `started_ns`.

    If they were not, the compiler may have read something other than what is recorded here.
    """
    observer = _Observer(source, roots, started_ns)
    for header in headers:
        observer.add(header)
    return observer.finish(), observer.settled


def trusted_stamp(status: os.stat_result) -> str:
    """A value that changes whenever the file does, or "" if its times cannot promise that."""
    # A second write within one tick of the clock would leave the stamp as it is. Whole seconds may be no time at
    # all: two read-only images can give different files the same inode, size and ctime.
    telling = status.st_ctime_ns < time.time_ns() - _TICK_NS and status.st_ctime_ns % 1_000_000_000
    return _stamp(status) if telling else ""


class _File(NamedTuple):
    directives: Directives
    places: Sequence[tuple[int, str]]
    """Each root that holds it, with its path from there. The source has none."""
    is_users: bool


class _Observer:
    def __init__(self, source: Source, roots: Sequence[str], started_ns: int) -> None:
        self.source, self.roots, self.started_ns = source, roots, started_ns
        self.user_roots, self.prefixes = len(source.search_path), _prefixes(roots)
        self.settled, self.pinned, self.asks, self.doubt = True, False, False, ""
        self.files: list[tuple[int, str, str, str]] = []
        self.lookups: dict[tuple[int, str], str] = {}
        self.sought: set[tuple[str, str, bool, bool]] = set()
        self.read: set[str] = set()
        self.contents: dict[int, set[str]] = {}
        """The digests of what was read, by size."""
        self.scanned: list[_File] = []
        self.macros, self.bytes = Macros(), 0
        self.states: dict[str, str] = {}
        self.routes: set[str] = set()
        self.searched: set[tuple[str, bool, bool, bool]] = set()
        self.hidden = [os.path.join(folder, "") for folder in includes.extra_folders(source)]
        """Folders that the compiler searches and `roots` lacks."""
        self._scan(includes.settings_text(source) + source.data, (), is_users=True)

    def add(self, path: str) -> None:
        if path == includes.UNREPORTED:
            self.doubt = "the compiler cannot list the headers of this source, and a macro names one of them"
            return
        path = os.path.join(os.getcwd(), path) if not os.path.isabs(path) else path
        holders = [root for root in range(len(self.roots)) if path.startswith(self.prefixes[root])]
        # An environment may lie inside the project and move without it.
        own = [root for root in holders if root >= self.user_roots]
        deepest = max(holders, key=lambda root: (len(self.roots[root]), -root), default=_ABSOLUTE)
        holders = own if deepest in own else holders or [_ABSOLUTE]
        holders.sort(key=lambda root: root != deepest)
        places = [(root, path[len(self.prefixes[root]) :]) for root in holders]
        try:
            data = read_header(path, self.bytes)
            self._record(path, places, data)
        except OSError:
            self.settled = False
            return
        self.bytes += len(data)
        if is_extra := deepest == _ABSOLUTE and path.startswith(tuple(self.hidden)):
            self.sought.add(("", path, False, False))
        self._scan(data, places, is_users=is_extra or 0 <= deepest < self.user_roots)

    def finish(self) -> Inputs:
        self._find_hidden_folders()
        for text in includes.forced_headers(self.source):
            self._seek(Name(text, False), self.scanned[0])
        for file in self.scanned:
            for name in file.directives.included:
                self._seek(name, file, is_spelt=True)
            for name in self._computed(file):
                self._seek(name, file)
            try:
                for name in self.macros.asked(file.directives):
                    self.asks |= file.is_users
                    self._seek(name, file, is_asked=True)
            except UnknownName as unknown:
                self.asks = True
                self.doubt = f"only the compiler knows which file `{unknown}` asks for"
            # A compiler also includes some files on its own, as nvcc does cuda_runtime.h.
            for root, relative in () if file.is_users else file.places[:1]:
                if root != _ABSOLUTE:
                    self._seek(Name(relative, False), file)
        lookups = sorted((root, relative, state) for (root, relative), state in self.lookups.items())
        return Inputs(list(self.roots), self.pinned, self.files, lookups, sorted(self.sought), self.asks, self.doubt)

    def _record(self, path: str, places: Sequence[tuple[int, str]], data: bytes) -> None:
        status = os.stat(path)  # After the read, so that a write between the two shows in the time.
        self._note_time(status)
        self._note_route(path)
        content, stamp = digest(data), trusted_stamp(status)
        self.read.add(path)
        self.contents.setdefault(len(data), set()).add(content)
        self.files += [(root, relative, content, stamp) for root, relative in places]

    def _scan(self, text: bytes, places: Sequence[tuple[int, str]], *, is_users: bool) -> None:
        self.scanned.append(_File(Directives(text), places, is_users))
        self.macros.add(self.scanned[-1].directives)

    def _find_hidden_folders(self) -> None:
        """A file outside the roots whose path ends in an included name shows one of the system's folders."""
        names = {name.text for file in self.scanned for name in file.directives.included if not name.quoted}
        names.update(name.text for file in self.scanned if file.is_users for name in file.directives.included)
        for root, path, *_ in self.files:
            for name in _endings(path) if root == _ABSOLUTE else ():
                if name in names:
                    self.hidden.append(path.removesuffix(name))
                    break
        self.hidden = list(dict.fromkeys(self.hidden))

    def _computed(self, file: _File) -> set[Name]:
        try:
            return self.macros.included(file.directives)
        except UnknownName:
            # Whichever name the macro gave, the path of a file that was read ends in it.
            self.pinned = True
            is_next = any(is_next for _, is_next in file.directives.computed)
            outside = [path for root, path, *_ in self.files if root == _ABSOLUTE and file.is_users]
            endings = (ending for _, relative, *_ in self.files for ending in _endings(relative))
            return {Name(name, True, is_next) for name in (*outside, *endings)}

    def _seek(self, name: Name, file: _File, *, is_spelt: bool = False, is_asked: bool = False) -> None:
        """Records the places that the compiler's search for `name` went past."""
        text, is_new = name.text, not (is_spelt and file.is_users)
        if os.path.isabs(text):
            self.pinned |= text.startswith(tuple(self.prefixes[:-1]))
            self._look(_ABSOLUTE, "/", text[1:], file, is_asked)
            if is_new and file.is_users:
                self.sought.add(("", text, False, False))
            return
        if is_new and file.is_users:
            is_named = file.places and file.places[0][0] != _ABSOLUTE
            self.sought.add((file.places[0][1] if is_named else "", *name))
        beside = [(root, relative[: relative.rfind("/") + 1]) for root, relative in file.places if name.quoted]
        for root, folder in beside:
            self._look(root, folder, text, file, is_asked)
        is_exhaustive = name.next or is_asked
        if beside and not is_exhaustive and self.prefixes[beside[0][0]] + beside[0][1] + text in self.read:
            return
        if not file.is_users:
            self.sought.add(("", text, False, False))
        if (search := (text, name.next, is_asked, file.is_users)) in self.searched:
            return
        self.searched.add(search)
        # The last and not the first, since a compiler may drop a folder that it has twice.
        found = [root for root in range(len(self.roots)) if self.prefixes[root] + text in self.read]
        for root in range(found[-1] if found and not is_exhaustive else len(self.roots)):
            self._look(root, "", text, file, is_asked)
        for folder in self.hidden if is_asked or (file.is_users and (is_exhaustive or not found)) else ():
            self._look(_ABSOLUTE, folder, text, file, is_asked)

    def _look(self, root: int, folder: str, name: str, file: _File, is_asked: bool) -> None:
        """Records what is at `name`. An absent folder stands for all below it."""
        if self.prefixes[root] + folder + name in self.read:
            return
        relative = folder
        for part in name.split("/"):
            relative += part
            path = self.prefixes[root] + relative
            if path not in self.states:
                self.states[path] = _state(path)
                if self.states[path] == _FILE:
                    self._note_times(path)
                    self._note_route(path)
            if self.states[path] != _FOLDER:
                break
            relative += "/"
        if self.states[path] != _FILE or is_asked or relative != folder + name:
            self.lookups[root, relative.rstrip("/")] = self.states[path]
            if is_asked and file.is_users and self.states[path] == _ABSENT:
                self._note_times(os.path.dirname(path))  # It may have been there when the compiler asked.
            return
        # A header that is there and was not read is out of the compiler's way, unless the compiler passed over it as a
        # guarded one under a second name. That name may come to mean another file.
        with contextlib.suppress(OSError):
            if (alike := self.contents.get(os.path.getsize(path))) and digest(data := read_header(path)) in alike:
                self._record(path, [(root, relative)], data)

    def _note_route(self, path: str) -> None:
        """An old file comes to a path when a link on the way is turned, or a folder on the way is renamed."""
        while path not in self.routes:
            self.routes.add(path)
            with contextlib.suppress(OSError):
                status = os.lstat(path)
                if stat.S_ISLNK(status.st_mode):
                    self._note_time(status)
                    self._note_route(os.path.join(os.path.dirname(path), os.readlink(path)))
                elif status.st_ctime_ns != status.st_mtime_ns:  # A new file in a folder sets both.
                    self._note_time(status)
            path = os.path.dirname(path)

    def _note_times(self, path: str) -> None:
        with contextlib.suppress(OSError):
            self._note_time(os.stat(path))

    def _note_time(self, status: os.stat_result) -> None:
        whole_seconds = status.st_ctime_ns % 1_000_000_000 == 0
        if status.st_ctime_ns + whole_seconds * _TICK_NS > self.started_ns:
            self.settled = False


def _prefixes(roots: Sequence[str]) -> list[str]:
    return [*(os.path.join(root, "") for root in roots), ""]  # The last is for _ABSOLUTE.


def _endings(path: str) -> list[str]:
    """The relative names that `path` ends in, the longest first."""
    parts = path.lstrip("/").split("/")
    return ["/".join(parts[start:]) for start in range(len(parts)) if parts[start]]


def _has_content(path: str, status: os.stat_result, content: str) -> bool:
    return stat.S_ISREG(status.st_mode) and digest(read_header(path)) == content


def _stamp(status: os.stat_result) -> str:
    # No program can set the ctime back, as `touch` and `rsync` do with the mtime.
    return f"{status.st_ino} {status.st_size} {status.st_ctime_ns}"


def _state(path: str) -> str:
    try:
        # Most paths are absent, and `access` says so without the cost of an exception.
        is_there = os.access(path, os.F_OK, effective_ids=True)
        return _ABSENT if not is_there else _FOLDER if stat.S_ISDIR(os.stat(path).st_mode) else _FILE
    except OSError:
        return _ABSENT
