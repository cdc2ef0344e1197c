"""Downloading one file after another: which token to use, when to try again, when to give up."""

from collections import Counter
from collections.abc import Iterator
from contextlib import aclosing

import anyio
from anyio import from_thread, to_thread
from msgspec.structs import replace

from highwater.files import keeping
from highwater.files.blobs import Blob, Blobs
from highwater.files.downloading import sign_in
from highwater.files.downloading.attempts import Attempt, Credentials, Revocations, attempts_for
from highwater.files.downloading.client import Client, body_of
from highwater.files.downloading.failures import (
    Gone,
    NotDownloaded,
    OverSizeLimit,
    Rejected,
    Unavailable,
)
from highwater.files.downloading.wanted import Wanted
from highwater.files.offers import Unusable
from highwater.tables.rows import File, Kept
from highwater.wording import count, size_in_words

# The seconds before each further try, unless the server names them.
PAUSES = (0.5, 2, 5)
_LONGEST_PAUSE = 300
# When this many files in a row were unavailable, the rest would be too.
_OUTAGE = 8
_CREDENTIALS = "SLACK_TOKEN and SLACK_COOKIE"
# By the kind of the best token that the files had, or None if they had none.
_ADVICE = {
    None: "Slack gives {} only to someone who is signed in. "
    f"Set {_CREDENTIALS}, and fetch again.",
    "export": "Slack rejected the export's token, so {} could not be downloaded. It may have been "
    f"revoked. Import a new export, or set {_CREDENTIALS}, and fetch again.",
    "owner": f"Slack rejected {_CREDENTIALS}, so {{}} could not be downloaded. Check that they "
    "are current and of someone who can see the files, and fetch again.",
}


class Downloader:
    """The tasks of one fetch share it."""

    def __init__(self, blobs: Blobs, credentials: Credentials, limit: int) -> None:
        self.client = Client(credentials.api_url)
        self._blobs, self._credentials, self._limit = blobs, credentials, limit
        self._revocations, self._not_allowed = Revocations(), Counter[str | None]()
        self._paused_until, self._unavailable_in_a_row = 0.0, 0
        # Why no more files should be tried now.
        self.outage: str | None = None

    def advice(self) -> list[str]:
        """One message for each cause that many files may have in common."""
        told = [_ADVICE[kind].format(count(n, "file")) for kind, n in self._not_allowed.items()]
        stop = f"Downloading stopped early, because {self.outage}. Fetch again later."
        return [*told, stop] if self.outage else told

    async def download(self, wanted: Wanted) -> Kept | None:
        """None if it was not asked for, and so stays as it is."""
        outcome = Kept("file", wanted.file.id, "failed", name=wanted.file.name)
        if state := wanted.state_without_bytes:
            return replace(outcome, state=state)
        try:
            blob = await self._with_any_token(wanted)
        except NotDownloaded as failure:
            return replace(outcome, state=failure.state, reason=str(failure))
        if not blob:
            return None
        stamps = wanted.edition
        return replace(outcome, state="kept", sha256=blob.sha256, size=blob.size, stamps=stamps)

    async def _with_any_token(self, wanted: Wanted) -> Blob | None:
        if not wanted.links:
            raise NotDownloaded("no archive of the connection has a link to it")
        if not (links := [link for link in wanted.links if self.client.may_ask(link.url)]):
            raise NotDownloaded("it has no link to Slack's file hosts")
        if wanted.file.mode in keeping.EXACT_MODES:
            self._check_size(wanted.file.size or 0)
        attempts, rejection = attempts_for(links, wanted.newest_token, self._credentials), None
        for attempt in attempts:
            if self._revocations.is_revoked(attempt):
                continue
            try:
                blob = await self._with_retries(wanted.file, attempt)
            except (Rejected, Gone) as failure:
                # A borrowed token may not be shown the file, which is no proof that it is gone.
                if isinstance(failure, Gone) and attempt.kind != "borrowed":
                    raise
                self._revocations.rejected(attempt)
                if attempt.kind != "borrowed":
                    rejection = failure
            else:
                self._revocations.accepted(attempt)
                return blob
        kinds = [attempt.kind for attempt in attempts if attempt.kind != "borrowed"]
        self._not_allowed[kinds[-1] if kinds else None] += 1
        if rejection:
            raise rejection
        return None

    async def _with_retries(self, file: File, attempt: Attempt) -> Blob:
        pauses = iter(PAUSES)
        while True:
            while anyio.current_time() < self._paused_until:
                await anyio.sleep_until(self._paused_until)
            try:
                blob = await self._once(file, attempt)
            except Unavailable as failure:
                await self._wait_or_give_up(failure, next(pauses, None))
            else:
                self._unavailable_in_a_row = 0
                return blob

    async def _wait_or_give_up(self, failure: Unavailable, pause: float | None) -> None:
        if (failure.retry_after or 0) > _LONGEST_PAUSE:
            self.outage = f"Slack asked to wait for over {_LONGEST_PAUSE // 60} minutes"
        if pause is None or self.outage:
            self._unavailable_in_a_row += 1
            if self._unavailable_in_a_row >= _OUTAGE:
                self.outage = self.outage or str(failure)
            raise failure
        if failure.retry_after is None:
            await anyio.sleep(pause)
        else:  # a rate limit holds for all downloads
            self._paused_until = max(self._paused_until, anyio.current_time() + failure.retry_after)

    async def _once(self, file: File, attempt: Attempt) -> Blob:
        async with self.client.get(attempt) as response, aclosing(body_of(response)) as body:
            headers, head = response.headers, bytearray()
            is_attachment = headers.get("Content-Disposition", "").startswith("attachment")

            async def next_chunk() -> bytes:
                return await anext(body, b"")

            def chunks() -> Iterator[bytes]:
                size = 0
                while chunk := from_thread.run(next_chunk):
                    head.extend(chunk[: sign_in.HEAD_BYTES - len(head)])
                    if (size := size + len(chunk)) > self._limit:
                        check_is_file(size)
                        self._check_size(size)
                    yield chunk

            def check_is_file(size: int) -> None:
                if sign_in.is_sign_in(file, bytes(head), size, is_attachment=is_attachment):
                    raise Rejected("Slack sent its sign-in page, and not the file")

            def check(blob: Blob) -> None:
                check_is_file(blob.size)
                keeping.check(file, blob)

            try:
                return await to_thread.run_sync(self._blobs.add, chunks(), check)
            except Unusable as error:
                raise NotDownloaded(str(error)) from None

    def _check_size(self, size: int) -> None:
        if size > self._limit:
            raise OverSizeLimit(f"it is larger than the limit of {size_in_words(self._limit)}")
