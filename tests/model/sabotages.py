"""Ways to break what tests/model/exports.py checks. Each gets a function like `setattr`.

The connector is another process. Run with a sabotage's name, this module is that connector.
"""

import sys

from msgspec.structs import replace

from connector.archive.exports import evidence
from connector.main import main
from connector.policy.evidence import lost_days, silence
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


def launcher(sabotage):
    return lambda _, environment: forked.launch(["-m", __name__, sabotage.__name__], environment)


if __name__ == "__main__":
    globals()[sys.argv.pop()](setattr)
    sys.exit(main())
