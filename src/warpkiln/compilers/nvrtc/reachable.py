"""Every file that a source could include, found by reading it and whatever it names, with no regard to #if.

That is more than a compiler reads, so it costs needless rebuilds. It is for a source whose headers NVRTC cannot list.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence

from ..includes import Directives, Macros, Name, UnknownName, forced_headers, read_header, settings_text
from ..request import Source


class Reachable:
    def __init__(self, source: Source, search_path: Sequence[str], also: Iterable[str] = ()) -> None:
        """The search starts from the source and from the files in `also`."""
        self.files: list[str] = []
        self.is_complete = True
        """False if some #include has a name that only the compiler knows."""
        self._prefixes = [os.path.join(folder, "") for folder in search_path]
        self._macros = Macros()
        self._computing: list[tuple[Directives, str | None]] = []
        self._names: set[str] = set()
        self._tried: set[str] = set()
        self._places: set[tuple[int, int, str]] = set()
        self._waiting = list(also)
        self._bytes = 0
        self._scan(settings_text(source) + source.data, None)
        self._seek((Name(name, False) for name in forced_headers(source)), None)
        self._search()

    def _search(self) -> None:
        while True:
            while self._waiting:
                self._visit(self._waiting.pop())
            # A file that was found later may have given a macro another definition.
            for directives, folder in self._computing:
                try:
                    self._seek(self._macros.included(directives), folder)
                except UnknownName:
                    self.is_complete = False
            if not self._waiting:
                return

    def _visit(self, path: str) -> None:
        if path in self._tried:
            return
        self._tried.add(path)
        if not (os.path.isfile(path) and os.access(path, os.R_OK)):
            return
        self.files.append(path)
        folder, name = os.path.split(path)
        try:
            # Headers that include each other through ".." have no end of spellings.
            status = os.stat(folder)
            if (place := (status.st_dev, status.st_ino, name)) in self._places:
                return
            self._places.add(place)
            text = read_header(path, self._bytes)
        except OSError:
            self.is_complete = False
            return
        self._bytes += len(text)
        self._scan(text, folder)

    def _scan(self, text: bytes, folder: str | None) -> None:
        directives = Directives(text)
        self._macros.add(directives)
        self._seek(directives.included, folder)
        if directives.computed:
            self._computing.append((directives, folder))

    def _seek(self, names: Iterable[Name], folder: str | None) -> None:
        paths = []
        for name in names:
            if os.path.isabs(name.text):
                paths.append(name.text)
                continue
            if name.quoted and folder:
                paths.append(beside := os.path.join(folder, name.text))
                if not name.next and os.path.isfile(beside):
                    continue
            if name.text not in self._names:
                self._names.add(name.text)
                paths += (prefix + name.text for prefix in self._prefixes)
        self._waiting += (path for path in paths if path not in self._tried)
