"""python -m tests.stress.fuzz PARSER SECONDS, with atheris installed."""

import sys
import tempfile
from functools import partial
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["config", "protocol", "overlay", "upstream", "gateway"]):
    from tests.stress.parsers import PARSERS, survives

name, seconds = sys.argv[1:]
(parser,) = (each for each in PARSERS if each.__name__ == name)
corpus = tempfile.mkdtemp()
for number, seed in enumerate(PARSERS[parser]):
    Path(corpus, str(number)).write_bytes(seed)
options = [f"-max_total_time={seconds}", "-timeout=5", f"-artifact_prefix={corpus}/"]
atheris.Setup([sys.argv[0], corpus, *options], partial(survives, parser))
atheris.Fuzz()
