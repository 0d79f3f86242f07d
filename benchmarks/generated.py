"""Projects whose names say how many files they have, so that no page has to be stored."""

import hashlib
import math
import random
import re
from functools import cache
from statistics import NormalDist

_NAME = re.compile(r"/simple/(generated-\d+-of-(\d{1,5}))/")
_MODULE = b"MODULE"
_FILES_IN_A_RELEASE = 20


def name(number: int, files: int) -> str:
    return f"generated-{number}-of-{files}"


def file_count(project: str) -> int:
    return int(project.rpartition("-")[2])


def log_normal(count: int, median: int, mean: int) -> list[str]:
    """Projects at evenly spaced quantiles of size, the smallest first."""
    logs = NormalDist(math.log(median), math.sqrt(2 * math.log(mean / median)))
    return [name(n, max(1, round(math.exp(logs.inv_cdf((n + 0.5) / count))))) for n in range(count)]


@cache
def _entry(number: int) -> bytes:
    """One file's JSON. Its hashes and link compress as badly as real ones."""
    release, build = divmod(number, _FILES_IN_A_RELEASE)
    tags = f"cp3{build}-abi3-manylinux_2_17_x86_64.manylinux2014_x86_64"
    filename = f"{_MODULE.decode()}-0.{release}-{tags}.whl"
    sha256, metadata, key = (
        hashlib.sha256(f"{number} {use}".encode()).hexdigest() for use in ("file", "meta", "link")
    )
    pick = random.Random(number)
    return (
        f'{{"core-metadata":{{"sha256":"{metadata}"}},"filename":"{filename}",'
        f'"hashes":{{"sha256":"{sha256}"}},"requires-python":">=3.9",'
        f'"size":{pick.randrange(10**4, 10**7)},'
        f'"upload-time":"2024-01-01T00:00:00.{pick.randrange(10**6):06}Z",'
        f'"url":"/packages/{key[:2]}/{key[2:4]}/{key[4:]}/{filename}","yanked":false}}'
    ).encode()


def page(path: str, origin: str) -> bytes | None:
    """The JSON page at this path of the upstream, if it is a generated project's."""
    if not (found := _NAME.fullmatch(path)):
        return None
    project, count = found[1], int(found[2])
    files = b",".join(map(_entry, range(count)))
    files = files.replace(_MODULE, project.replace("-", "_").encode())
    files = files.replace(b'"url":"', f'"url":"{origin}'.encode())
    versions = ",".join(f'"0.{n}"' for n in range(math.ceil(count / _FILES_IN_A_RELEASE)))
    rest = f'"meta":{{"api-version":"1.1"}},"name":"{project}","versions":[{versions}]'
    return b'{"files":[%b],%b}' % (files, rest.encode())
