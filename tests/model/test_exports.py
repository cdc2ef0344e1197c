import os
from dataclasses import replace

import pytest

from tests.model.exports import Export, Slack, play, sequence
from tests.model.sabotages import (
    believe_any_silence,
    claim_every_kind,
    end_with_the_channel_that_ends_first,
    launcher,
    miss_channels_in_any_export,
    never_miss_a_channel,
    overlook_what_slackdump_drops,
    take_a_lost_day_for_quiet,
    vouch_for_lost_words,
)

SOAK = int(os.environ.get("SOAK_EXAMPLES", 0))


def of_time(gaps):
    """Of two exports that end together, the later import gives a message's words."""
    return {(id, gap) for id, its in gaps.items() for gap in its if gap[0] != "words_lost"}


def play_at_random(seed, folder):
    slack = Slack(seed)
    exports = sequence(slack, is_healthy=seed % 3 == 0)
    gaps = play(slack, exports, folder / "forwards")
    if seed % 2:
        assert of_time(play(slack, exports[::-1], folder / "backwards")) == of_time(gaps)


@pytest.mark.parametrize("seed", range(3))
def test_a_sequence_of_exports(seed, tmp_path):
    play_at_random(seed, tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3, SOAK // 10 or 40))
def test_many_sequences_of_exports(seed, tmp_path):
    play_at_random(seed, tmp_path)


FIRST = Export(0, 60)
OF_OPS = Export(60, 120, chosen=("C0GENERAL", "C0OPS"))
LOST_DAY = [Export(0, 60, lost_days=(("C0OPS", 20),))]
LOST_FOLDER = Export(30, 120, lost_folders=("C0OPS",))


@pytest.mark.parametrize(
    ("sabotage", "exports", "sign", "caught_as"),
    [
        (never_miss_a_channel, [FIRST, Export(60, 120, dropped=("C0OPS",))], None, "silent drop"),
        (
            miss_channels_in_any_export,
            [FIRST, Export(60, 120, chosen=("C0GENERAL",))],
            None,
            "alarm",
        ),
        (end_with_the_channel_that_ends_first, [FIRST, OF_OPS], None, "ends early"),
        (claim_every_kind, [Export(0, 60, kinds=("public",))], None, "false complete"),
        (overlook_what_slackdump_drops, [replace(OF_OPS, since=0)], "huddle", "false complete"),
        (vouch_for_lost_words, [replace(OF_OPS, since=0)], "huddle", "false complete"),
        (believe_any_silence, [Export(0, 120, kept_from=60)], None, "false complete"),
        (take_a_lost_day_for_quiet, LOST_DAY, "pin", "false complete"),
        (take_a_lost_day_for_quiet, LOST_DAY, "topic", "false complete"),
        (take_a_lost_day_for_quiet, LOST_DAY, "share", "false complete"),
        (take_a_lost_day_for_quiet, [FIRST, LOST_FOLDER], None, "false complete"),
    ],
)
def test_the_model_notices(sabotage, exports, sign, caught_as, monkeypatch, tmp_path):
    slack = Slack(1)
    for day in (45, 90):
        slack.post("C0OPS", day)
    if sign:
        slack.leave_a_sign("C0OPS", 20, sign)
    play(slack, exports, tmp_path / "whole")
    sabotage(monkeypatch.setattr)
    with pytest.raises(AssertionError, match=caught_as):
        play(slack, exports, tmp_path / "sabotaged", launcher=launcher(sabotage))
