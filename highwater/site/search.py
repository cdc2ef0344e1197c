"""The search index, which Pagefind makes and `static/search.js` reads.

Each message is one record. The records of a year make one index, or several if they are many. That
bounds Pagefind's memory, and a year that has not changed is not indexed again.
"""

import hashlib
import subprocess
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator
from html import escape
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

from pagefind_bin import get_executable

from highwater import dates
from highwater.site.folder import SiteFolder
from protocol.errors import Error
from protocol.patterns import lazy_pattern
from slackmodel import timestamps

_INDEX_CHARACTERS = 8_000_000
_FRAGMENT_FILES = 400
# Between a record's author, its text and its further terms.
_SEPARATOR = "\u241f"
_UNWANTED = lazy_pattern(f"[\x00-\x1f\u200b\ud800-\udfff{_SEPARATOR}]")
# The scripts that put no spaces between words. `static/search.js` has the same.
_UNSPACED = "\u0e00-\u0eff\u3005\u3041-\u30fa\u30fc-\u30ff\u3400-\u9fff"
_TERM = lazy_pattern(rf"([{_UNSPACED}]+)|[^\W_{_UNSPACED}]+")
# A word that is more than ASCII letters and digits, with the punctuation after them.
_NOT_PLAIN = lazy_pattern(r"(?<!\S)(?![A-Za-z0-9]++[.,:;!?]*+(?!\S))\S+")
# The rest of what Pagefind writes is for its own user interfaces.
_NEEDED = lazy_pattern(r".*\.pf_\w+|pagefind-entry\.json|wasm\..*")
_LIBRARY = "pagefind.js"


class SearchIndex:
    def __init__(self, folder: SiteFolder) -> None:
        self._folder = folder
        # By year, the records that are in no index yet: the HTML of each, by its path.
        self._waiting: dict[int, dict[str, str]] = defaultdict(dict)
        self._sizes, self._counts = Counter[int](), Counter[int]()
        self._names: list[str] = []

    def add(self, stem: str, channel: str, sent: int, author: str, text: str) -> None:
        """Pagefind would search any metadata, so the record's path tells where it leads."""
        author, text = (_UNWANTED.sub(" ", words) for words in (author, text))
        terms = " ".join(_further_terms(f"{author} {text}"))
        # A key that is only digits would be sorted as a rounded number.
        record = (
            f'<html><body><p data-pagefind-filter="channel:{escape(channel)}" '
            f'data-pagefind-sort="sent:t{sent:016d}">'
            f"{escape(f' {_SEPARATOR} '.join([author, text, terms]))}</p></body></html>"
        )
        year = dates.day(sent).year
        self._waiting[year][f"{stem.replace('/', '~')}~{timestamps.text(sent)}.html"] = record
        self._sizes[year] += len(record)
        if self._sizes[year] > _INDEX_CHARACTERS:
            self._close(year)

    def finish(self) -> list[str]:
        """The names of the indexes, like `2024-1`. Each is a folder in `search`."""
        for year in list(self._waiting):
            self._close(year)
        return sorted(self._names)

    def _close(self, year: int) -> None:
        records, self._sizes[year] = self._waiting.pop(year), 0
        self._counts[year] += 1
        self._names.append(name := f"{year}-{self._counts[year]}")
        stamp = hashlib.sha256(repr([name, version("pagefind-bin"), records]).encode()).hexdigest()
        if not self._folder.keep(stamp):
            self._build(name, records, stamp)

    def _build(self, name: str, records: dict[str, str], stamp: str) -> None:
        with TemporaryDirectory(prefix="highwater-") as work:
            (source := Path(work, "records")).mkdir()
            for path, record in records.items():
                (source / path).write_text(record, encoding="utf-8")
            _run_pagefind(work)
            for file in (made := Path(work, "index")).rglob("*"):
                if _NEEDED.fullmatch(file.name) or file.name == _LIBRARY:
                    path = f"search/{name}/{file.relative_to(made)}"
                    self._folder.write(path, file.read_bytes(), stamp)


def _run_pagefind(folder: str) -> None:
    """In no language, so that words are not stemmed. It gets no settings from the environment."""
    options = f"--site records --output-path index --max-fragments {_FRAGMENT_FILES}"
    command = [get_executable(), *options.split(), "--force-language", "und", "--silent"]
    done = subprocess.run(command, cwd=folder, env={}, capture_output=True, text=True)
    if done.returncode:
        why = " ".join(done.stderr.split())[-300:] or f"it ended with status {done.returncode}"
        raise Error(f"Pagefind could not make the search index: {why}. The site is as it was.")


def _further_terms(text: str) -> Iterator[str]:
    """Those that do not stand between spaces. Unspaced text gives every pair of characters."""
    for word in _NOT_PLAIN.findall(text):
        for term in _TERM.finditer(unicodedata.normalize("NFKC", word)):
            if run := term[1]:
                yield from (run[n : n + 2] for n in range(len(run)))
            elif term[0] != word:
                yield term[0]
