"""Importing: every input is checked, and then all of them are taken in or none."""

from collections.abc import Callable, Collection, Sequence
from contextlib import nullcontext
from pathlib import Path

from connector.archive import extract
from connector.archive.exports import writer as export_writer
from connector.archive.exports.writer import ExportArchive, ExportWriter, Identity
from connector.archive.layout import EXPORTS, Layout, is_database
from connector.archive.workspace import WorkspaceGuard
from connector.formats import chunks, export, kinds, tree
from connector.formats.intake import Intake
from connector.formats.stated import NO_TIME, Clues, Stated
from connector.formats.tree import TooLarge, Tree, refusal
from connector.policy.receipts import tag
from connector.policy.windows import Window
from slackmodel import timestamps
from slackmodel.sources import InputFormat, Source
from slackmodel.spans import Span

# The input that is being read, and how many of its bytes are done out of how many.
Progress = Callable[[Path, int, int], None]
_NOTES = 5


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
        self._imports = layout.imports or layout.home
        self._workspace = WorkspaceGuard.of(layout, team)
        self._has_other_archives = bool(layout.databases().keys() - {EXPORTS})
        self._stated, self._only, self._progress = stated, only, progress
        self._has_dates = stated != Stated()

    def run(self, given: Sequence[Path]) -> list[Source]:
        databases = [path for path in given if is_database(path)]
        if databases and self._has_dates:
            raise refusal(databases[0], "a database records its own window. Give it no dates.")
        each = ([path] if path in databases else kinds.inputs(path) for path in given)
        paths = list(dict.fromkeys(path for its_paths in each for path in its_paths))
        exports, grids = [path for path in paths if path not in databases], set()
        for path in exports:
            with tree.opened(path) as files:
                kinds.recognise(files)
                if any(entry.file == export.GRID_USERS for entry in files.entries):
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
            kind, root = kinds.recognise(files), kinds.root(files)
            stated = self._stated.or_named([*reversed(root), path.resolve().name])
            part = [files.fingerprint, sorted(self._only or ())]
            fingerprint = tag([part, stated, self._stated] if self._has_dates else [part, stated])
            identity = Identity(fingerprint, tag(part), tag([part, str(path)]), bool(self._only))
            # A name does not overrule the dates that the owner once gave for the same files.
            by_owner = None if self._has_dates else archive.dated_by_owner(identity)
            earlier, notes = by_owner or archive.find(identity), list[str]()
            if earlier and earlier.reader >= export_writer.READER:
                count, window = earlier.messages, earlier.window
            else:
                writer = archive.begin(has_other_archives=self._has_other_archives)
                intake = self._read(files, kind, writer)
                count, notes = intake.count, intake.notes
                window = by_owner.window if by_owner else self._window(files, stated, intake)
                if self._has_dates or earlier:
                    writer.forget_windows(identity)
                intake.finish(identity, window, _written(files))
            if zips := kinds.zips_in(files):
                notes.append(f"The ZIPs in it were not imported: {zips}. Name them too.")

        if window.sure == NO_TIME:
            notes.append(
                "It has no readable message, so it proves nothing. If the time that it covers "
                "was quiet, import it by itself with --since and --until."
            )
        elif (widest := archive.widest_window(identity) or window.span) != window.span:
            since, until = (str(timestamps.iso(end))[:10] for end in (widest.since, widest.until))
            notes.append(
                f"The same files also count from {since} to {until}, by an earlier import. "
                "If that is wrong, import them with --since and --until."
            )
        return _source(path, kind, count, window.span, " ".join(notes[-_NOTES:]) or None)

    def _read(self, files: Tree, kind: InputFormat, writer: ExportWriter) -> Intake:
        done, total = 0, sum(entry.size for entry in files.entries)

        def advance(size: int) -> None:
            nonlocal done
            self._progress(files.path, done := done + size, total)

        intake, reader = Intake(writer, self._only, advance), kinds.READERS[kind]
        try:
            reader.read_people(files, intake)
            self._workspace.admit(files.path, intake.teams.likeliest_first())
            reader.read_channels(files, intake)
        except TooLarge as error:
            raise refusal(files.path, f"{error}. Slack writes no such export.") from None
        except OSError as error:
            raise tree.cannot_read(files.path, error) from None
        teams = intake.teams.likeliest_first()  # an export without users shows them only now
        self._workspace.admit(files.path, teams)
        generals = intake.teams.general_channels
        self._workspace.admit_general(files.path, generals, names_team=bool(teams))
        intake.apply_edits_and_pins()
        if absent := sorted(set(self._only or ()) - intake.covered.keys() - intake.extremes.keys()):
            fault = f"it holds no messages of {', '.join(absent)}. Try another export."
            raise refusal(files.path, fault, "channel_not_in_archive")
        return intake

    def _window(self, files: Tree, stated: Stated, intake: Intake) -> Window:
        times, written = intake.window_times(), _written(files)
        is_empty = not (times or kinds.has_messages(files))
        clues = Clues(times, is_empty, written, intake.has_other_days, intake.age.made)
        window = stated.window(self._stated, clues, timestamps.now())
        if times and not _overlaps(window.span, times):
            fault = "its messages all lie outside the dates given or in its name."
            raise refusal(files.path, f"{fault} Give the right ones.")
        return window


def channel_names(path: Path) -> dict[str, str | None]:
    names: dict[str, str | None] = {}
    for each in kinds.inputs(path):
        with tree.opened(each) as files:
            if kinds.recognise(files) == "chunks":
                names |= chunks.channel_names(files)
            names |= {c.info["id"]: c.info.get("name") for c in export.channels(files)}
    return names


def _written(files: Tree) -> int:
    root = kinds.root(files)
    return min(e.written for e in files.entries if e.is_in(root) and ".json" in e.file)


def _overlaps(window: Span, times: list[int]) -> bool:
    """With a day to spare, for the time zone."""
    return min(times) < window.until + timestamps.DAY and max(times) > window.since - timestamps.DAY


def _source(
    path: Path, kind: InputFormat, count: int, span: Span, note: str | None = None
) -> Source:
    since, until = timestamps.iso(span.since), timestamps.iso(span.until)
    return Source(str(path), kind, count, since, until, note)
