"""Ways to break what tests/model/exports.py checks. Each gets a function like `setattr`.

The connector is another process. Run with a sabotage's name, this module is that connector.
"""

import sys

from msgspec.structs import replace

from connector.archive.exports import evidence
from connector.main import main
from connector.policy.evidence import lost_days, silence
from highwater.coverage.judge import Judge
from highwater.tables import Tables
from highwater.tables.names import Names
from slackmodel.document import content
from tests import forked


def never_miss_a_channel(patch):
    patch(evidence, "dropped", lambda *_: ())


def believe_any_silence(patch):
    patch(silence, "silence", lambda *_: ())


def take_a_lost_day_for_quiet(patch):
    patch(lost_days, "losses", lambda *_: [])


def miss_channels_in_any_export(patch):
    def as_if_whole(indexes):
        return dropped([replace(index, kinds={"public_channel"}) for index in indexes])

    dropped = evidence.dropped
    patch(evidence, "dropped", as_if_whole)


def end_with_the_channel_that_ends_first(patch):
    patch(Judge, "horizon", property(lambda it: min(a.as_of for a in it.names.accounts.values())))


def claim_every_kind(patch):
    patch(Names, "kinds", {"public", "private", "direct_message"})


def overlook_what_slackdump_drops(patch):
    patch(content, "_dropped_by_slackdump", lambda *_: ())


def vouch_for_lost_words(patch):
    patch(Tables, "words_lost", lambda *_: [])


def launcher(sabotage):
    return lambda _, environment: forked.launch(["-m", __name__, sabotage.__name__], environment)


if __name__ == "__main__":
    globals()[sys.argv.pop()](setattr)
    sys.exit(main())
