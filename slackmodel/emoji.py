"""Emoji: their characters, their names, and where a text has them."""

import re
from collections.abc import Iterator
from functools import cache

from protocol.patterns import lazy_pattern

# Where Slack's name is neither Unicode's nor GitHub's.
_OTHER_NAMES = {
    "face_palm": "person_facepalming",
    "face_with_cowboy_hat": "cowboy_hat_face",
    "face_with_open_mouth_vomiting": "face_vomiting",
    "hand_with_index_and_middle_fingers_crossed": "crossed_fingers",
    "i_love_you_hand_sign": "love_you_gesture",
    "knife_fork_plate": "fork_and_knife_with_plate",
    "ladybug": "lady_beetle",
    "lightning": "cloud_with_lightning",
    "medal": "sports_medal",
    "mostly_sunny": "sun_behind_small_cloud",
    "rain_cloud": "cloud_with_rain",
    "serious_face_with_symbols_covering_mouth": "face_with_symbols_on_mouth",
    "shocked_face_with_exploding_head": "exploding_head",
    "simple_smile": "slightly_smiling_face",
    "smiling_face_with_3_hearts": "smiling_face_with_hearts",
    "smiling_face_with_smiling_eyes_and_hand_covering_mouth": "face_with_hand_over_mouth",
    "snow_cloud": "cloud_with_snow",
    "spock_hand": "vulcan_salute",
    "the_horns": "sign_of_the_horns",
}
# And where a whole family of names differs in one way.
_OTHER_SPELLINGS = (
    ("^large_|^flag_", ""),
    ("^male_", "man_"),
    ("^female_", "woman_"),
    ("_doctor$", "_health_worker"),
    ("^(?=(wo)?man_.*(boy|girl)$)", "family_"),
)
_NAME = lazy_pattern(r"(?=(:([a-z0-9_+'-]{1,60}):(?::skin-tone-[2-6]:)?))")
_MAY_HAVE_ONE = lazy_pattern(
    "[\u00a9\u00ae\u203c-\u2bff\u3030\u303d\u3297\u3299\U0001f000-\U0001faff]"
)
_VARIATION = lazy_pattern("[\ufe0f\U0001f3fb-\U0001f3ff]")


def character(name: str) -> str | None:
    """Of a name like `wave::skin-tone-3`. None for a workspace's own emoji."""
    base, _, tone = name.partition("::skin-tone-")
    if not (found := _of_name(base)) or tone not in ("2", "3", "4", "5", "6"):
        return found
    return found[0] + chr(0x1F3F9 + int(tone)) + found[1:].removeprefix("\ufe0f")


def without_tone(name: str) -> str:
    return name.partition("::skin-tone-")[0]


def found_in(text: str) -> Iterator[tuple[int, int, str]]:
    """Each, by name or as a character: its start, its end, and its character without a tone."""
    for name in _NAME.finditer(text) if text.count(":") > 1 else ():
        if found := _of_name(name[2]):
            yield *name.span(1), _VARIATION.sub("", found)
    if not text.isascii() and _MAY_HAVE_ONE.search(text):
        from emoji import emoji_list

        for its in emoji_list(text):
            yield its["match_start"], its["match_end"], _VARIATION.sub("", its["emoji"])


def short_names(found: str) -> list[str]:
    """Those that people type, such as `thumbsup` and `+1`."""
    from emoji import EMOJI_DATA

    facts = EMOJI_DATA.get(found) or EMOJI_DATA.get(f"{found}\ufe0f") or {}
    return [name.strip(":") for name in facts.get("alias") or filter(None, [facts.get("en")])]


@cache
def _characters() -> dict[str, str]:
    from emoji import EMOJI_DATA, STATUS

    whole = {
        c: facts for c, facts in EMOJI_DATA.items() if facts["status"] <= STATUS["fully_qualified"]
    }
    # Where Unicode's name of one is GitHub's of another, Slack follows GitHub.
    names = [(facts["en"], character) for character, facts in whole.items()]
    names += [(name, c) for c, facts in whole.items() for name in facts.get("alias", ())]
    return {name.strip(":").lower().replace("-", "_"): character for name, character in names}


def _of_name(name: str) -> str | None:
    if country := re.fullmatch(r"flag-([a-z]{2})", name):
        return "".join(chr(0x1F1E6 + ord(letter) - ord("a")) for letter in country[1])
    name = name.replace("-", "_")
    if found := _characters().get(_OTHER_NAMES.get(name, name)):
        return found
    for slacks, usual in _OTHER_SPELLINGS:
        name = re.sub(slacks, usual, name)
    return _characters().get(name)
