import io
import zipfile

import pytest

from tests.support.dists import wheel
from wheelgate.core.errors import Invalid
from wheelgate.formats.installable import check_wheel


@pytest.mark.parametrize(
    ("folder", "cause"), [("../up/", "outside its folder"), ("other-1.dist-info/", "holds 2")]
)
def test_a_wheels_empty_folders_are_checked_too(folder, cause):
    dist = wheel("acme")
    archive = io.BytesIO(dist.data)
    check_wheel(archive, dist.filename)
    with zipfile.ZipFile(archive, "a") as zipped:
        zipped.writestr(folder, b"")
    with pytest.raises(Invalid, match=cause):
        check_wheel(archive, dist.filename)
