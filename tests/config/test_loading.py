import pytest

from wheelgate.config.loading import load, pypi_url
from wheelgate.core.errors import ConfigError

HOSTED = "[index.a]\nhosted = true\n"
CACHED = '[index.a]\nupstream = "http://upstream.example"\n'


def loaded(tmp_path, text, flags=None, **environ):
    (tmp_path / "w.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
    return load(tmp_path / "w.toml", flags, environ)


def test_with_no_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    settings = load(environ={})
    assert (settings.host, settings.port, settings.default_index) == ("127.0.0.1", 8381, "main")
    assert settings.data_dir == tmp_path / "wheelgate-data"
    assert settings.graph.tree("main") == ["main", "local", "pypi"]
    assert (settings.index["pypi"].upstream, settings.index["pypi"].ttl) == ((pypi_url(),), 300)


def test_flags_beat_variables_which_beat_the_file(tmp_path):
    text = 'port = 1\nhost = "f"\ndata_dir = "d"\n[index.My-Cache]\nupstream = "http://upstream.example"'
    environ = {
        "WHEELGATE_PORT": "2",
        "WHEELGATE_HOST": "v",
        "WHEELGATE_INDEX__MY_CACHE__TTL": "1.5H",
    }
    settings = loaded(tmp_path, text, {"port": 3, "host": None}, **environ)
    assert (settings.port, settings.host, settings.data_dir) == (3, "v", tmp_path / "d")
    assert settings.index["My-Cache"].ttl == 5400


def test_a_file_as_windows_saves_it(tmp_path):
    text = f'max_upload_size = "1 gib"\n\n\n{HOSTED}'
    assert loaded(tmp_path, "\ufeff" + text.replace("\n", "\r\n")) == loaded(tmp_path, text)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("datadir = 'x'", "'datadir'; the nearest known one is 'data_dir'"),
        ("[index.a]\nHosted = true", "'index.a.Hosted'; the nearest known one is 'hosted'"),
        ("port = 70000", "port: Expected `int` <= 65535"),
        ('data_dir = "~no such user/d"', "data_dir: '~no such user/d' is not a usable path"),
        ("port = ", "not valid TOML"),
        ("index = 3", "index must be a table"),
        ("port = 1".encode("utf-16"), "UTF-16"),
        (
            '[index.a]\nupstream = "http://upstream.example"\nttl = 5',
            "index.a.ttl: 5 is not a duration",
        ),
        ('max_cache_size = "lots"', "'lots' is not a size"),
        ('[index.a]\nupstream = "ftp://u:secret@upstream.example"', "must be an http"),
        ("[index.a]", "exactly one of"),
        (HOSTED + 'merge = ["x"]', "merge has no meaning for a hosted index"),
        ('[index.a]\nlayers = ["b"]', "names 'b', which is not an index"),
        ('[index.a]\nlayers = ["b"]\n[index.b]\nlayers = ["a"]', "cycle: a -> b -> a"),
        (
            "".join(f'[index.i{n}]\nlayers = ["i{n + 1}"]\n' for n in range(17))
            + "[index.i17]\nhosted = true",
            "more than 16 deep",
        ),
        ('default_index = "b"\n' + HOSTED, "default_index names 'b'"),
        (HOSTED + '[index.a.policy]\nmin_age_exempt = ["x"]', "min_age_exempt has no effect"),
        (HOSTED + '[index.a.policy]\nadvisories_refresh = "1d"', "refresh has no effect"),
        (HOSTED + '[index.b]\nlayers = ["a"]\nmerge = ["x"]', "merge has no effect"),
        (HOSTED + '[index.b]\nlayers = ["a"]\nreserved = ["x"]', "reserved has no effect"),
        (CACHED + 'client_key = "k"', "client_key has no effect"),
        (CACHED + 'username = "u"\ntoken = "secret"', "username has no effect"),
        ('s3_region = "x"', "s3_region needs blobs in S3"),
        ('redis_file = "/dev/null"', "which is empty"),
        ('default_index = "a"\n' + HOSTED + "exposed = false", "not exposed"),
        ('[index."a/b"]\nhosted = true', "may hold only"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_file_names_its_cause(tmp_path, text, cause):
    with pytest.raises(ConfigError) as raised:
        loaded(tmp_path, text)
    assert cause in str(raised.value)
    assert "w.toml" in str(raised.value)
    assert "secret" not in str(raised.value)


def test_variables_that_kubernetes_sets_for_a_service_are_not_settings(tmp_path):
    environ = {
        "WHEELGATE_PORT": "tcp://192.0.2.1:80",
        "WHEELGATE_PORT_80_TCP_ADDR": "192.0.2.1",
        "WHEELGATE_SERVICE_HOST": "192.0.2.1",
        "WHEELGATE_SERVICE_PORT_HTTP": "80",
        "WHEELGATE_REDIS_PORT": "tcp://192.0.2.2:6379",
    }
    assert loaded(tmp_path, HOSTED, **environ) == loaded(tmp_path, HOSTED)


def test_a_variable_may_hold_an_index_s_secret(tmp_path):
    settings = loaded(tmp_path, CACHED + 'token_env = "WHEELGATE_KEY"', WHEELGATE_KEY="secret")
    assert settings.index["a"].token_env == "WHEELGATE_KEY"


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("WHEELGATE_DATADIR", "d", "the nearest known one is WHEELGATE_DATA_DIR"),
        ("WHEELGATE_PORT", "eighty", "Expected `int`"),
        ("WHEELGATE_INDEX__A__TLL", "5m", "the nearest known one is 'ttl'"),
        ("WHEELGATE_INDEX__A__POLICY__MIN_AGE_EXEMPT", "x", "has no effect"),
        ("WHEELGATE_UPSTREAM", "nowhere", "must be an http"),
    ],
)
def test_a_bad_variable_is_named_and_the_file_is_not(tmp_path, name, value, cause):
    with pytest.raises(ConfigError) as raised:
        loaded(tmp_path, CACHED, **{name: value})
    assert str(raised.value).startswith(name)
    assert cause in str(raised.value)
    assert "w.toml" not in str(raised.value)
