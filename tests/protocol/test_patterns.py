import re
from importlib import import_module
from pathlib import Path

import pytest

import protocol
from protocol.patterns import lazy_pattern


def test_a_pattern_is_compiled_when_it_is_first_used():
    unclosed, word = lazy_pattern("("), lazy_pattern("a+", re.IGNORECASE)
    assert (word.findall("aA b A"), word.findall("b")) == (["aA", "A"], [])
    with pytest.raises(re.error):
        unclosed.match("")


def test_every_pattern_in_the_source_compiles():
    root, kind = Path(protocol.__file__).parents[1], type(lazy_pattern(""))
    packages = ("protocol", "slackmodel", "connector", "runner", "repair", "highwater")
    files = [file for name in packages for file in (root / name).rglob("*.py")]
    users = [file for file in files if " = lazy_pattern(" in file.read_text()]
    modules = [import_module(".".join(f.relative_to(root).with_suffix("").parts)) for f in users]
    patterns = [it for module in modules for it in vars(module).values() if isinstance(it, kind)]
    assert len([pattern.groups for pattern in patterns]) >= len(users) > 0
