import hashlib

import pytest

from tests.airgap.commands import blob_of, report, wheelgate
from tests.support.dists import sdist, wheel
from wheelgate.store.tables import pins

HATCHLING = b'[build-system]\nrequires = ["hatchling"]\nbuild-backend = "hatchling.build"\n'


def cached(result):
    return {t["target"]: sorted(file[2] for file in t["files"]) for t in result["targets"]}


def names(*dists):
    return sorted(dist.filename for dist in dists)


async def fetch(gate, text, *options, name="requirements.txt", code=0):
    (gate.folder / name).write_text(text)
    return await report(gate, "prefetch", name, *options, code=code)


def only(result, field):
    (target,) = result["targets"]
    return sorted(file[2] for file in target[field]) if field == "files" else target[field]


def uv_lock(*dists):
    edges = ", ".join(f'{{ name = "{dist.project}" }}' for dist in dists)
    text = 'version = 1\n[[package]]\nname = "app"\nsource = { virtual = "." }\n'
    text += f"dependencies = [{edges}]\n"
    for dist in dists:
        file = (
            f'{{ url = "https://upstream.example/{dist.filename}", hash = "sha256:{dist.sha256}" }}'
        )
        text += f'[[package]]\nname = "{dist.project}"\nversion = "{dist.version}"\n'
        text += 'source = { registry = "https://upstream.example/simple" }\n'
        text += f"wheels = [{file}]\n" if dist.filename.endswith(".whl") else f"sdist = {file}\n"
    return text


async def test_each_target_gets_its_closure(gate, upstream):
    app = wheel("app", requires=["core[fast]", "tint; os_name == 'nt'"])
    core = wheel("core", "1.0", ["speed; extra == 'fast'"])
    tint = wheel("tint")
    speed = {
        (python, platform): wheel("speed", tag=f"cp{python}-cp{python}-{platform}")
        for python in (311, 312, 313)
        for platform in ("manylinux_2_17_x86_64", "win_amd64", "macosx_11_0_arm64")
    }
    upstream.add(core, wheel("core", "2.0"), tint, *speed.values(), sdist("speed"))
    await gate.publish(app)
    (gate.folder / "limits.txt").write_text("core<2")
    (gate.folder / "base.txt").write_text("-c limits.txt\n-r requirements.txt\nApp")
    targets = ["--python=3.11", "--python=3.13", "--platform=linux", "--platform=windows"]

    assert cached(await fetch(gate, "-r base.txt", *targets)) == {
        "3.11 linux-x86_64": names(app, core, speed[311, "manylinux_2_17_x86_64"]),
        "3.13 linux-x86_64": names(app, core, speed[313, "manylinux_2_17_x86_64"]),
        "3.11 windows-x86_64": names(app, core, tint, speed[311, "win_amd64"]),
        "3.13 windows-x86_64": names(app, core, tint, speed[313, "win_amd64"]),
    }
    assert not upstream.asked("/app")
    assert (await fetch(gate, "-r base.txt", *targets))["fetched_files"] == 0


@pytest.mark.field_case(43)
async def test_a_locked_sdist_brings_its_build_requirements(gate, upstream):
    source = sdist("source", members={"pyproject.toml": HATCHLING})
    backend, helper = wheel("hatchling", requires=["helper; os_name == 'nt'"]), wheel("helper")
    upstream.add(source, backend)
    lock, windows = uv_lock(source), ("--platform", "windows")

    result = await fetch(gate, lock, *windows, name="uv.lock", code=1)
    assert "to build source-1.0.tar.gz" in only(result, "missing")[0]
    assert "helper" in only(result, "missing")[0]

    upstream.add(helper)
    result = await fetch(gate, lock, *windows, name="uv.lock")
    assert only(result, "files") == names(source, backend, helper)
    await fetch(gate, lock, *windows, "--check", name="uv.lock")


async def test_an_sdist_is_resolved_without_running_it(gate, upstream, tmp_path):
    members = {
        "setup.py": f"open({str(tmp_path / 'ran')!r}, 'w')".encode(),
        "setup.cfg": b"[options]\nsetup_requires = scm",
        "old.egg-info/requires.txt": b"base\n[docs]\nsphinx\n[:os_name == 'nt']\ntint\n",
    }
    dists = [sdist("old", members=members), *map(wheel, ["base", "scm", "setuptools", "wheel"])]
    dists[3] = wheel("setuptools", "70")
    upstream.add(*dists)
    result = await fetch(gate, "old", "--platform", "linux")
    assert only(result, "files") == names(*dists)
    assert len(only(result, "notes")) == 2
    assert not (tmp_path / "ran").exists()


async def test_check_fetches_nothing_and_names_each_gap(gate, upstream):
    one, two, three = wheel("one"), wheel("two"), wheel("three")
    upstream.add(one, two, three)
    await fetch(gate, "one\nthree")
    blob_of(gate, three).unlink()
    upstream.requests.clear()

    result = await fetch(gate, uv_lock(one, two, three), "--check", name="uv.lock", code=1)
    assert only(result, "missing") == [
        f"three==1.0: {three.filename} is not cached",
        f"two==1.0: {two.filename} is not cached",
    ]
    result = await fetch(gate, "one\ntwo\nfour", "--check", code=1)
    assert [gap[-20:].split("(")[1] for gap in only(result, "missing")] == [
        "four is not cached)",
        "two is not cached)",
    ]
    assert not upstream.requests
    assert (await wheelgate(gate, "misses")).out == ""


@pytest.mark.parametrize("algorithm", ["sha256", "sha512"])
async def test_hashes_are_enforced(gate, upstream, algorithm):
    good, other = wheel("pkg"), wheel("pkg", salt="other")
    upstream.add(good)

    def line(dist):
        return f"pkg==1.0.0 \\\n --hash={algorithm}:{hashlib.new(algorithm, dist.data).hexdigest()}"

    assert "hashes" in only(await fetch(gate, line(other), code=1), "missing")[0]
    assert only(await fetch(gate, line(good)), "files") == names(good)
    assert "hash" in only(await fetch(gate, uv_lock(other), name="uv.lock", code=1), "missing")[0]


async def test_policy_holds(serve, upstream):
    gate = await serve(more='[index.pypi.policy]\ndeny = ["evil", "pkg>=2"]')
    old, new = wheel("pkg", "1.0"), wheel("pkg", "2.0")
    upstream.add(old, new, wheel("evil"))
    result = await fetch(gate, "pkg\nevil", code=1)
    assert only(result, "files") == names(old)
    assert "evil is blocked" in only(result, "missing")[0]
    result = await fetch(gate, uv_lock(new), name="uv.lock", code=1)
    assert "is blocked" in only(result, "missing")[0]
    assert not upstream.asked("evil")


async def test_a_failing_upstream_is_a_gap_and_never_a_reason_to_pick_another_version(
    gate, upstream
):
    upstream.add(wheel("pkg", "1.0"), wheel("pkg", "2.0", ["dep"]))
    upstream.script("/simple/dep/", *[401] * 9)
    result = await fetch(gate, "pkg", code=1)
    assert only(result, "files") == []
    assert "401" in only(result, "missing")[0]


async def test_a_conflict_is_a_gap_but_conflicting_extras_are_not(gate, upstream):
    dists = [wheel("pkg", "1.0"), wheel("pkg", "2.0"), wheel("tests"), wheel("backend")]
    upstream.add(*dists)
    assert "unsatisfiable" in only(await fetch(gate, "pkg<2\npkg>=2", code=1), "missing")[0]
    pyproject = """
        build-system.requires = ["backend"]
        dependency-groups.dev = ["tests", "app[old]"]
        project = { name = "app", optional-dependencies = { old = ["pkg<2"], new = ["pkg>=2"] } }
    """
    assert only(await fetch(gate, pyproject, name="pyproject.toml"), "files") == names(*dists)


async def test_pins_outlast_eviction_until_they_are_lifted(serve, upstream):
    gate = await serve(top='max_cache_size = "250KB"')
    kept, *others = (wheel(name, size=100_000) for name in ("kept", "a", "b", "c", "d"))
    upstream.add(kept, *others)
    await fetch(gate, "kept")

    async def churn(*dists):
        for dist in dists:
            assert await gate.is_ok(dist.path("main"))
            await gate.running.app.indexes.cached_files["pypi"].close(5)

    await churn(*others[:2])
    assert blob_of(gate, kept).exists()
    assert await report(gate, "unpin", "KEPT") == {"unpinned": 1}
    await churn(*others[2:])
    assert not blob_of(gate, kept).exists()
    result = await fetch(gate, "a\nb\nkept", code=1)
    assert "max_cache_size" in only(result, "missing")[0]


async def test_requires_python_holds_whether_the_page_or_the_file_says_it(gate, upstream):
    fitting = wheel("pkg", "1.0", fields="Requires-Python: >=3.9.2")
    upstream.add(fitting, requires_python=">=3.9.2")
    upstream.add(wheel("pkg", "2.0", fields="Requires-Python: >=3.10"))
    upstream.add(wheel("pkg", "3.0"), requires_python=">=3.10")
    upstream.add(wheel("pkg", "4.0"), yanked=True)
    assert only(await fetch(gate, "pkg", "--python", "3.9"), "files") == names(fitting)


async def test_several_versions_of_one_project_are_each_fetched(gate, upstream):
    dists = [wheel("pkg", "1.0"), wheel("pkg", "2.0"), wheel("app", requires=["pkg"])]
    upstream.add(*dists, wheel("pkg", "3.0"))
    assert only(await fetch(gate, "pkg==1.0\napp\nPKG==2.0"), "files") == names(*dists)


async def test_markers_hold_for_targets_that_uv_has_no_name_for(gate, upstream):
    requires = ["big; platform_machine == 's390x'", "cffi; implementation_name != 'pypy'"]
    dists = [wheel("app", requires=requires), wheel("big"), wheel("jit")]
    upstream.add(*dists)
    text = "app\njit; 'PyPy' == platform_python_implementation\nsse; 'x86' in platform_machine"
    result = await fetch(gate, text, "--python=pypy3.11", "--platform=linux-s390x")
    assert cached(result) == {"pypy3.11 linux-s390x": names(*dists)}


async def test_a_pin_knows_the_inputs_that_asked_for_it(gate, upstream):
    source = sdist("source", members={"pyproject.toml": HATCHLING})
    upstream.add(source, backend := wheel("hatchling"))
    (gate.folder / "shop").mkdir()
    (gate.folder / "shop" / "uv.lock").write_text(uv_lock(source))
    await fetch(gate, "source", gate.folder / "shop")
    asking = pins.asked_by, "pypi", "hatchling", backend.filename
    db = gate.running.app.store.db
    assert set(await db.read(*asking)) == {"shop/uv.lock", f"{gate.folder.name}/requirements.txt"}
    await report(gate, "unpin", "--all")
    assert await db.read(*asking) == []


async def test_a_misspelled_extra_is_refused(gate):
    (gate.folder / "setup.cfg").write_text(
        "[options]\ninstall_requires =\n[options.extras_require]\ncolor = tint"
    )
    ran = await wheelgate(gate, "prefetch", "setup.cfg", "--extra", "colour", code=1)
    assert "No input has the extra colour; they have color" in ran.err
