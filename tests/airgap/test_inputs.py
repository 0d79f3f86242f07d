import pytest

from wheelgate.airgap.prefetch.inputs import read_requirements
from wheelgate.core.errors import WheelgateError
from wheelgate.formats.targets import Target

DIGEST = "ab" * 32
LINUX, WINDOWS = Target.parse("3.11", "linux"), Target.parse("3.13", "windows")
REGISTRY = 'source = { registry = "https://upstream.example/simple" }'
SAMPLES = {
    "requirements.txt": f"""# pinned
my-lib==1.0 \\
    --hash=sha256:{DIGEST}  # why
tint==2.0 ; sys_platform == "win32"
""",
    "uv.lock": f"""version = 1
requires-python = ">=3.11"
[[package]]
name = "app"
source = {{ virtual = "." }}
dev-dependencies.dev = [{{ name = "my-lib", extra = ["color"] }}]
[[package]]
name = "my-lib"
version = "1.0"
{REGISTRY}
optional-dependencies.color = [{{ name = "tint", marker = "sys_platform == 'win32'" }}]
optional-dependencies.unused = [{{ name = "unused" }}]
sdist = {{ url = "https://upstream.example/lib-1.0%2Bx.tar.gz", hash = "sha256:{DIGEST}" }}
[[package]]
name = "tint"
version = "2.0"
{REGISTRY}
[[package]]
name = "unused"
version = "1"
{REGISTRY}
""",
    "poetry.lock": f"""[[package]]
name = "my-lib"
version = "1.0"
groups = ["main", "dev"]
markers = {{ main = "os_name == 'nt'" }}
files = [{{ file = "lib-1.0+x.tar.gz", hash = "sha256:{DIGEST}" }}]
[[package]]
name = "tint"
version = "2.0"
groups = ["main"]
markers = "sys_platform == 'win32' and extra == 'color'"
[metadata]
lock-version = "2.1"
""",
    "pylock.toml": f"""lock-version = "1.0"
[[packages]]
name = "my-lib"
version = "1.0"
marker = "'dev' in dependency_groups"
sdist = {{ name = "lib-1.0+x.tar.gz", hashes = {{ sha256 = "{DIGEST}" }} }}
[[packages]]
name = "tint"
version = "2.0"
marker = "sys_platform == 'win32'"
wheels = [{{ path = "w/tint-2.0-py3-none-any.whl", hashes = {{ sha256 = "{DIGEST}" }} }}]
""",
    "pyproject.toml": '[project]\nname = "app"\ndependencies = ["my-lib>=1"]\n',
}
VARIANTS = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "bom": lambda text: f"\ufeff{text}",
    "case": lambda text: text.replace("my-lib", "My_LIB").replace(DIGEST, DIGEST.upper()),
    "blank lines": lambda text: "\n \n" + text.replace('"\n', '"\n\n\t\n'),
}


def read(folder, name, text, *targets, encoding="utf-8"):
    (folder / name).write_bytes(text.encode(encoding))
    return read_requirements(folder / name, list(targets or (LINUX, WINDOWS)))


@pytest.mark.parametrize("name", ["uv.lock", "poetry.lock", "pylock.toml"])
def test_a_lock_gives_each_target_its_own_pins(tmp_path, name):
    linux, windows = read(tmp_path, name, SAMPLES[name])
    assert list(map(str, linux.pins)) == ["my-lib==1.0"]
    assert list(map(str, windows.pins)) == ["my-lib==1.0", "tint==2.0"]
    assert linux.pins[0].files == {"lib-1.0+x.tar.gz": {("sha256", DIGEST)}}


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("name", SAMPLES)
def test_how_a_file_was_saved_changes_nothing(tmp_path, name, variant):
    expected = read(tmp_path, name, SAMPLES[name])
    assert read(tmp_path, name, VARIANTS[variant](SAMPLES[name])) == expected


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le"])
@pytest.mark.parametrize("name", SAMPLES)
def test_utf_16_is_read_as_pip_does_or_named(tmp_path, name, encoding):
    if (name, encoding) == ("requirements.txt", "utf-16"):
        expected = read(tmp_path, name, SAMPLES[name])
        assert read(tmp_path, name, SAMPLES[name], encoding=encoding) == expected
        return
    with pytest.raises(WheelgateError, match="UTF-16"):
        read(tmp_path, name, SAMPLES[name], encoding=encoding)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("r.txt", "a\n\nb=1", "r.txt: line 3: 'b=1' is not a requirement"),
        ("r.txt", f"a>1 --hash=sha256:{DIGEST}", "must be pinned"),
        ("r.txt", "a==1 --hash=sha256:abc", "is not a hash"),
        ("r.txt", f"a==1\n--hash=sha256:{DIGEST}", "line 2: --hash"),
        ("r.txt", "-r absent.txt", "Cannot read .*absent.txt"),
        ("uv.lock", "version = 2", "version 2"),
        ("uv.lock", "<<<<<<< HEAD", "not a valid uv.lock"),
        ("pylock.toml", 'lock-version = "2.0"', "2.0"),
        ("pyproject.toml", "project.dependencies = 3", "dependencies"),
    ],
)
def test_bad_input_is_named(tmp_path, name, text, message):
    with pytest.raises(WheelgateError, match=message):
        read(tmp_path, name, text)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("r.txt", "a @ https://me:secret@upstream.example/a.zip"),
        ("r.txt", "-e git+https://me:secret@upstream.example/a.git#egg=a"),
        ("r.txt", "wheels/a-1-py3-none-any.whl"),
        ("uv.lock", 'version = 1\nrequires-python = ">=3.12"'),
        ("uv.lock", 'version = 1\n[[package]]\nname = "a"\nsource.git = "x"'),
        ("pyproject.toml", 'project.dynamic = ["dependencies"]'),
        ("pyproject.toml", 'project.dependencies = ["a"]\ntool.uv.sources.a.path = "a"'),
    ],
)
def test_what_no_index_can_give_is_a_gap(tmp_path, name, text):
    requirement_set = read(tmp_path, name, text, LINUX)[0].unlocked[0]
    assert (len(requirement_set.unreachable), requirement_set.requirements) == (1, [])
    assert "secret" not in requirement_set.unreachable[0]


def test_an_editable_project_needs_its_backend(tmp_path):
    build = 'build-system = { requires = ["hatchling"], build-backend = "hatchling.build" }'
    (tmp_path / "pyproject.toml").write_text(build)
    needs = read(tmp_path, "uv.lock", SAMPLES["uv.lock"].replace("virtual", "editable"), LINUX)[0]
    assert needs.unlocked[1].requirements == ["hatchling", "editables~=0.3"]


@pytest.mark.parametrize(
    ("platform", "fitting", "other"),
    [
        ("linux", "cp312-cp312-manylinux_2_39_x86_64", "cp312-cp312-musllinux_1_2_x86_64"),
        ("linux-aarch64", "cp38-abi3-manylinux2014_aarch64", "cp313-abi3-manylinux2014_aarch64"),
        ("manylinux2014_x86_64", "py3-none-manylinux1_x86_64", "py3-none-manylinux_2_28_x86_64"),
        ("x86_64-unknown-linux-musl", "py3-none-musllinux_1_1_x86_64", "py2-none-any"),
        ("macos-12.0", "py3-none-macosx_10_9_universal2", "py3-none-macosx_14_0_arm64"),
        ("x86_64-apple-darwin", "py3-none-macosx_10_9_x86_64", "py3-none-macosx_11_0_arm64"),
        ("win_amd64", "cp312-cp312-win_amd64", "cp312-cp312-win32"),
    ],
)
def test_which_wheels_fit(platform, fitting, other):
    target = Target.parse("3.12", platform)
    assert target.fits(f"a-1-{fitting}.whl")
    assert not target.fits(f"a-1-{other}.whl")


@pytest.mark.parametrize("platform", ["win32", "macos-s390x", "amiga", "x86_64-linux-android"])
def test_an_unknown_platform_is_never_guessed(platform):
    with pytest.raises(WheelgateError, match="not a known platform"):
        Target.parse("3.12", platform)
