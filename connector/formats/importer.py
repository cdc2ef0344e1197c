"""Importing: every input is checked, and then all of them are taken in or none."""

from collections.abc import Callable, Collection, Sequence
from contextlib import nullcontext
from pathlib import Path

from connector import timestamps
from connector.archive import extract
from connector.archive.exports import writer as export_writer
from connector.archive.exports.writer import ExportArchive, Identity
from connector.archive.layout import Layout, is_database, is_export
from connector.archive.workspace import Workspace
from connector.formats import chunks, export, kinds, tree
from connector.formats.intake import Intake
from connector.formats.stated import Clues, Format, Source, Stated
from connector.formats.tree import TooLarge, Tree, refusal
from connector.policy.receipts import tag
from connector.policy.windows import Span

# The input that is being read, and how many of its bytes are done out of how many.
Progress = Callable[[Path, int, int], None]


class Importer:
    def __init__(
        self,
        layout: Layout,
        team: str | None,
        stated: Stated,
        only: Collection[str] | None,
        progress: Progress,
    ) -> None:
        """`team` is the connection's workspace, if it is known. `only` limits the channels."""
        self._imports, self._workspace = layout.imports or layout.home, Workspace.of(layout, team)
        self._stated, self._only, self._progress = stated, only, progress
        self._has_dates = stated != Stated()

    def run(self, paths: Sequence[Path]) -> list[Source]:
        databases = [path for path in paths if is_database(path)]
        exports = [path for path in paths if path not in databases]
        if databases and self._has_dates:
            raise refusal(databases[0], "a database records its own window. Give it no dates.")
        grids = set()
        for path in exports:
            if path.is_file() and not is_export(path):
                raise kinds.unrelated(path)
            with tree.opened(path) as files:
                kinds.recognise(files)
                kinds.check_is_one(files)
                if any(entry.name[-1] == export.GRID_USERS for entry in files.entries):
                    grids.add(path)
        # A Grid export goes first, because it tells which workspaces belong together.
        exports.sort(key=lambda path: path not in grids)
        with export_writer.writing(self._imports) if exports else nullcontext() as archive:
            sources = {path: self._import(path, archive) for path in exports if archive}
            for path in databases:
                extract.check_workspace(path, self._workspace)
        for path in databases:
            count, since, until = extract.extract_all(path, Layout(self._imports, self._imports))
            sources[path] = _source(path, "database", count, Span(since, until))
        return [sources[path] for path in paths]

    def _import(self, path: Path, archive: ExportArchive) -> Source:
        with tree.opened(path) as files:
            kind = kinds.recognise(files)
            stated = self._stated.or_named([path.resolve().name, files.wrapping_folder])
            part = [files.fingerprint, sorted(self._only or ())]
            fingerprint = tag([part, stated, self._stated] if self._has_dates else [part, stated])
            identity = Identity(fingerprint, tag(part), tag([part, str(path)]), bool(self._only))
            known = archive.find(fingerprint)
            if not self._has_dates:
                known = archive.dated_by_owner(identity) or known
            try:
                count, span = known or self._read(files, kind, stated, identity, archive)
            except TooLarge as error:
                raise refusal(path, f"{error}. Slack writes no such export.") from None
            except RecursionError:
                raise refusal(path, "its JSON nests deeper than any that Slack writes.") from None
            except OSError as error:
                raise refusal(path, f"{error.strerror}. Check its permissions.") from None
        source = _source(path, kind, count, span)
        if (widest := archive.widest_window(identity) or span) != span:
            since, until = (str(timestamps.iso(end))[:10] for end in (widest.since, widest.until))
            source.note = (
                f"The same files also count from {since} to {until}, by an earlier import. "
                "If that is wrong, import them with --since and --until."
            )
        return source

    def _read(
        self, files: Tree, kind: Format, stated: Stated, identity: Identity, archive: ExportArchive
    ) -> tuple[int, Span]:
        done, total = 0, sum(entry.size for entry in files.entries)

        def advance(size: int) -> None:
            nonlocal done
            self._progress(files.path, done := done + size, total)

        writer, reader = archive.begin(), kinds.READERS[kind]
        intake = Intake(writer, self._only, advance)
        reader.read_people(files, intake)
        self._workspace.admit(files.path, intake.teams.likeliest_first())
        reader.read_channels(files, intake)
        teams = intake.teams.likeliest_first()  # an export without users shows them only now
        self._workspace.admit(files.path, teams)
        generals = intake.teams.general_channels
        self._workspace.admit_general(files.path, generals, names_team=bool(teams))
        intake.apply_edits_and_pins()
        if absent := sorted(set(self._only or ()) - intake.covered.keys() - intake.extremes.keys()):
            fault = f"it holds no messages of {', '.join(absent)}. Try another export."
            raise refusal(files.path, fault, "channel_not_in_archive")
        times = intake.window_times()
        clues = Clues(times, min(entry.written for entry in files.entries), intake.has_other_days)
        window = stated.window(self._stated, clues, timestamps.now())
        if not window or (times and not _overlaps(window.span, times)):
            raise refusal(files.path, _why_no_window(files, has_messages=bool(times)))
        if self._has_dates:
            writer.forget_windows(identity)
        writer.finish(identity, teams, intake.count, window, intake.age.as_new_as(window))
        intake.doubt_lost_folders(window.span)
        for channel, damage in intake.covered.items():
            writer.cover(channel, window.span, intake.extremes.get(channel, ()), damage)
        return intake.count, window.span


def channel_names(path: Path) -> dict[str, str | None]:
    with tree.opened(path) as files:
        if kinds.recognise(files) == "chunks":
            return chunks.channel_names(files)
        return {info["id"]: info.get("name") for _, info in export.channels(files)}


def _overlaps(window: Span, times: list[int]) -> bool:
    """With a day to spare, for the time zone."""
    return min(times) < window.until + timestamps.DAY and max(times) > window.since - timestamps.DAY


def _why_no_window(files: Tree, *, has_messages: bool) -> str:
    if has_messages:
        return "its messages all lie outside the dates given or in its name. Give the right ones."
    if any(map(export.is_day_file, files.entries)):
        return "its day files are all damaged, or in folders that no index lists. Export it again."
    return "it has no messages, and no dates in its name. Give --since and --until."


def _source(path: Path, kind: Format, count: int, span: Span) -> Source:
    return Source(str(path), kind, count, timestamps.iso(span.since), timestamps.iso(span.until))
