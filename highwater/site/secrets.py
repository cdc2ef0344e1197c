"""Finding email addresses and tokens in text."""

import re

from protocol.patterns import lazy_pattern

EMAIL_WITHHELD, TOKEN_WITHHELD = "[email withheld]", "[token withheld]"
# Scripts that put no space around an address are no part of it.
_LETTER = r"[^\W\u0e00-\u0eff\u2e80-\U0010ffff]"
_LOCAL = rf"(?:{_LETTER}|[.+%-])"
_EMAIL = lazy_pattern(
    rf"(?<!{_LETTER})(?<![.+%-])(?!git@){_LOCAL}++@(?!\dx\.(?:png|jpe?g|gif|webp)\b)"
    rf"(?:(?:{_LETTER}|-)++\.){{1,12}}[A-Za-z]{{2,}}"
)
_TOKEN = lazy_pattern(
    r"""(?:xox[a-z](?:\.xox[a-z])?|xapp|xwfp)-[\w%+/=-]+                      # Slack
    | hooks\.slack(?:-gov)?\.com/\w+/[\w/]+ | slack-files\.com/[\w-]+
    | join\.slack\.com/t/[\w-]+/shared_invite/[\w~-]+
    | discord(?:app)?\.com/api/webhooks/[\w/-]+
    | \b(?:gh[pousr]_|github_pat_|glpat-|npm_|pypi-Ag|hf_|AIza|ya29\.|[sr]k_live_|sk-)
      (?=[\w-]{0,40}[A-Z0-9])[\w-]{20,}                                       # by their prefix
    | \b(?:AKIA|ASIA)[A-Z0-9]{16}\b                                           # AWS
    | (?<![\w-])eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]+                             # JWT
    | (?<=[Bb]earer\ )[\w.~+/=-]{20,}
    | (?<=://)[^/\s:@]*+:[^/\s@]++@                                           # a password in a URL
    | (?<=[?&])(?i:\w{0,20}(?:token|secret|password|pwd|api_?key|signature)|sig)=[^\s&"'<>]{6,}
    | -----BEGIN[A-Z ]{0,20}\ PRIVATE\ KEY(?s:.*?)(?:-----END[A-Z ]{0,40}-----|\Z)
    """,
    re.VERBOSE | re.ASCII,
)
# Every token has one of these, and most text has none.
_TOKEN_SIGN = lazy_pattern(r"[-_/=]|AKIA|ASIA|AIza|ya29|eyJ|earer")


def without_secrets(text: str) -> str:
    text = _TOKEN.sub(TOKEN_WITHHELD, text) if _TOKEN_SIGN.search(text) else text
    return _EMAIL.sub(EMAIL_WITHHELD, text) if "@" in text else text
