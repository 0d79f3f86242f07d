"""Changes that keep a text's syntax whole, which random bytes seldom do."""

import re

ODD_VALUES = [
    *(b"null", b"true", b"-1", b"1.5", b"1e999", b"%d" % (2**63 - 1), b"9" * 5000),
    *(b"[]", b"{}", b"[[]]", b'[""]', b"[" * 2000 + b"]" * 2000, b"0001-01-01", b"00:00:00"),
    *(b'""', b'" "', b'"\\u0000"', b'"\\ud800"', b'"\\u001b[2J\\n"', b'"../.."', b'"http://["'),
    *(b'">=%b"' % (b"9" * 5000), b'"a>=%b"' % (b"9" * 5000)),
    *(b'"~nobody-at-all"', b'"%b"' % (b"9" * 5000), b'"%b"' % (b"(" * 2000), '"²İ"'.encode()),
]
_VALUE = re.compile(rb'"(?:[^"\\\n]|\\.)*"(?P<is_key>\s*:)?|\b(?:\d+|true|false|null)\b|\[\]|\{\}')


def with_odd_values(data):
    """Each value of some JSON or TOML in turn, replaced by each odd one."""
    for found in _VALUE.finditer(data):
        for value in () if found["is_key"] else ODD_VALUES:
            yield data[: found.start()] + value + data[found.end() :]
    for found in re.finditer(rb'\{(?=")', data):
        yield data[: found.end()] + b'"x":' + b"[" * 2000 + b"]" * 2000 + b"," + data[found.end() :]


def stretches(data):
    """Ways to make it long, each as a start, a piece to repeat, and an end."""
    words = [found.span() for found in re.finditer(rb"\w+|\W", data)]
    for number, (start, end) in enumerate(words):
        pair = data[start : words[min(number + 1, len(words) - 1)][1]]
        for piece in dict.fromkeys((data[start:end], pair, b" ", b"a.")):
            yield data[:start], piece, data[start:]
        yield data[:start], b" ", b"(("
