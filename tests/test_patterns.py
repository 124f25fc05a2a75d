"""Before Python 3.11.5, and so on Debian 12, `(?:...)*+` keeps what its last, failed round read.

`(?>...)*+` means the same, and is right on every version.
"""

import pkgutil
import re
from importlib import import_module
from re import _parser

import stepgrade


def unsafe_repeats(node):
    if not isinstance(node, _parser.SubPattern | list | tuple):
        return 0
    inside = sum(map(unsafe_repeats, node))
    if len(node) == 2 and node[0] is _parser.POSSESSIVE_REPEAT:
        first, *rest = node[1][2]
        safe = ("ATOMIC_GROUP", "ANY", "IN", "LITERAL", "NOT_LITERAL", "CATEGORY")
        return inside + bool(rest or str(first[0]) not in safe)
    return inside


def test_every_possessive_group_is_atomic():
    assert unsafe_repeats(_parser.parse(r"a|(x(?:ab)*+)")) == 1
    names = [module.name for module in pkgutil.walk_packages(stepgrade.__path__, "stepgrade.")]
    unsafe = [
        f"{module}.{name}"
        for module in names
        if not module.endswith("__main__")
        for name, value in vars(import_module(module)).items()
        if isinstance(value, re.Pattern)
        and unsafe_repeats(_parser.parse(value.pattern, value.flags))
    ]
    assert unsafe == []
