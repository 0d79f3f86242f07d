import pytest

from tests.airgap.commands import wheelgate

URL = "http://user:s3cret@upstream.example/simple/"


@pytest.mark.parametrize(
    "arguments",
    [
        ("import", "pypi", URL, "--seed"),
        ("import", URL, "."),
        ("backup", "create", URL),
        ("backup", "restore", URL),
    ],
)
async def test_a_url_for_a_directory_is_refused_and_not_repeated(gate, arguments):
    said = await wheelgate(gate, *arguments, code=1)
    assert "That is a URL" in said.err
    assert "s3cret" not in said.err
