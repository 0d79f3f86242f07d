"""The things that can happen. Each changes the gateway and the model, and names its project."""

import json
from dataclasses import replace

from tests.stress.decisions import settings
from tests.stress.decisions.files import PROJECTS, SHAPES, File, dist_of
from tests.stress.decisions.model import Token, names
from tests.stress.decisions.settings import CACHED, HOSTED, INDEXES
from tests.stress.decisions.world import reload
from tests.support.attestations import attestation


class ImpossibleError(Exception):
    """The step has nothing to act on, and has changed nothing."""


def _pick(world, choices):
    if not (choices := list(choices)):
        raise ImpossibleError
    return world.random.choice(choices)


def _files(world, layers):
    held = world.model.held
    return [file for name in layers for files in held[name].values() for file in files.values()]


def _put(world, file):
    world.model.held[file.layer].setdefault(file.dist.project, {})[file.dist.filename] = file


def _project_of(world, rule):
    return _pick(world, [name for name in PROJECTS if names([rule], name)] or PROJECTS)


async def _act(world, verb, index, project, status=200, **body):
    world.history.append(f"{verb} {index} {project} {body}")
    reply = await world.gate.act(verb, project, index, **body)
    assert reply.status == status, f"{verb} got {reply.status} {reply.text}"


async def _call(world, verb, **body):
    world.history.append(f"{verb} {body}")
    reply = await world.gate.request("POST", f"/-/api/{verb}", json=body)
    assert reply.status < 300, f"{verb} got {reply.status} {reply.text}"


async def upload(world):
    model, layer = world.model, _pick(world, HOSTED)
    project, shape = _pick(world, ("acme", "acme", "tool", "lib")), _pick(world, SHAPES)
    dist = dist_of(layer, project, shape)
    old = model.held[layer].get(project, {}).get(dist.filename)
    if dist.filename in model.released[layer]:
        raise ImpossibleError
    world.history.append(f"upload {layer} {dist.filename}")
    attested = json.dumps([attestation(dist)]) if shape == "attested" else None
    reply = await world.gate.upload(dist, layer, attestations=attested)
    expected = 409 if old and old.dist != dist else 200
    assert reply.status == expected, f"upload got {reply.status} {reply.text}"
    if expected == 200:
        _put(world, replace(old, deleted=False) if old else File(dist, shape, layer))
    return project


async def promote(world):
    file = _pick(world, (each for each in _files(world, HOSTED) if not each.deleted))
    dist, target, model = file.dist, HOSTED[file.layer == HOSTED[0]], world.model
    release = [
        each
        for each in model.held[file.layer][dist.project].values()
        if each.dist.version == dist.version and not each.deleted
    ]
    there, served = (
        model.held[target].get(dist.project, {}) | model.released[target],
        model.answer(file.layer, dist.project),
    )
    if any(f.dist.filename in there or f.dist.filename not in served.files for f in release):
        raise ImpossibleError
    await _act(world, "promote", file.layer, dist.project, to=target, version=dist.version)
    for each in release:
        _put(world, replace(each, layer=target))
    return dist.project


async def delete(world):
    file = _pick(world, _files(world, HOSTED))
    verb = "undelete" if file.deleted else "delete"
    await _act(world, verb, file.layer, file.dist.project, file=file.dist.filename)
    _put(world, replace(file, deleted=not file.deleted))
    return file.dist.project


async def release_name(world):
    layer = _pick(world, HOSTED)
    held = world.model.held[layer]
    project = _pick(world, (name for name in held if all(f.deleted for f in held[name].values())))
    await _act(world, "release-name", layer, project)
    world.model.released[layer].update(held.pop(project))
    return project


def _served_file(world):
    index, project = _pick(world, INDEXES), _pick(world, PROJECTS)
    return index, project, _pick(world, world.model.answer(index, project).files.values())


async def yank(world):
    index, project, file = _served_file(world)
    model, key = world.model, (index, project, file.dist.filename)
    own = model.held[file.layer][project][key[2]]
    if file.yanked and key not in model.yanked and not (own.yanked and own.layer in HOSTED):
        raise ImpossibleError  # The upstream or an inner index has yanked it.
    await _act(world, "unyank" if file.yanked else "yank", index, project, file=key[2])
    # In a merged project, the filename names the shadowed files too.
    for layer in model.answer(index, project).owners:
        if (each := model.held[layer][project].get(key[2])) and layer in HOSTED:
            _put(world, replace(each, yanked=not file.yanked))
        elif each:
            model.yanked.add(key)
    if file.yanked:
        model.yanked.discard(key)
    return project


async def hide(world):
    index, project, file = _served_file(world)
    await _act(world, "hide", index, project, file=file.dist.filename)
    world.model.hidden.add((index, project, file.dist.filename))
    return project


async def unhide(world):
    index, project, filename = key = _pick(world, sorted(world.model.hidden))
    if filename not in world.model.answer(index, project).left_out:
        raise ImpossibleError
    await _act(world, "unhide", index, project, file=filename)
    world.model.hidden.remove(key)
    return project


async def block(world):
    key = settings.random_rule(world.random), world.random.random() < 0.4
    project = _project_of(world, key[0])
    if world.random.random() < 0.25:
        dist = _pick(world, _files(world, world.model.held)).dist
        key, project = (f"sha256:{dist.sha256}", False), dist.project
    await _call(world, "block", rule=key[0], hosted=key[1], reason="A test")
    world.model.blocks.add(key)
    return project


async def unblock(world):
    rule, hosted = key = _pick(world, sorted(world.model.blocks))
    await _call(world, "unblock", rule=rule, hosted=hosted)
    world.model.blocks.remove(key)
    return _project_of(world, rule)


async def waive(world):
    index, rule = _pick(world, INDEXES), settings.random_rule(world.random)
    if not any(world.model.indexes[each]["policy"] for each in world.model.tree(index)):
        raise ImpossibleError
    await _call(world, "waive", index=index, rule=rule, reason="A test", **{"for": "1d"})
    world.model.waivers.add((index, rule))
    return _project_of(world, rule)


async def unwaive(world):
    index, rule = key = _pick(world, sorted(world.model.waivers))
    await _call(world, "unwaive", index=index, rule=rule)
    world.model.waivers.remove(key)
    return _project_of(world, rule)


async def purge(world):
    """Empties the cache of a project, which changes nothing that is served."""
    project = _pick(world, PROJECTS)
    cached = {(file.layer, file.dist.sha256): file for file in _files(world, CACHED)}
    if not (
        keys := {
            k for k in world.model.downloaded & set(cached) if cached[k].dist.project == project
        }
    ):
        raise ImpossibleError
    await world.settle()
    await _call(world, "purge", project=project)
    world.model.downloaded -= keys
    return project


async def change_upstream(world):
    layer = _pick(world, CACHED)
    project, shape = _pick(world, world.model.held[layer]), _pick(world, SHAPES)
    files, dist = world.model.held[layer][project], dist_of(layer, project, shape)
    if not world.model.answer(layer, project).is_served:
        raise ImpossibleError
    listed = [name for name, file in files.items() if not file.removed]
    await _act(world, "refresh", layer, project)
    if dist.filename in listed and len(listed) > 1 and world.random.random() < 0.5:
        world.history.append(f"{layer}'s upstream removes {dist.filename}")
        world.upstreams[layer].remove(dist)
        files[dist.filename] = replace(files[dist.filename], removed=True)
    else:
        yanked = dist.filename in files and not files[dist.filename].yanked
        world.history.append(f"{layer}'s upstream lists {dist.filename}, yanked: {yanked}")
        world.list_upstream(layer, project, shape, yanked)
    await _act(world, "refresh", layer, project)
    return project


async def change_token(world):
    """Revokes the token that has grants of its own, or makes the next."""
    tokens, name = world.model.tokens, f"ci-{len(world.history)}"
    old = next((each for each in tokens if each.startswith("ci-")), None)
    if old and not tokens[old].revoked:
        world.history.append(f"revoke {old}")
        assert (await world.gate.request("DELETE", f"/-/api/tokens/{old}")).status < 300
        tokens[old].revoked = True
    else:
        tokens.pop(old, None)
        grants = settings.random_grants(world.random)
        world.history.append(f"token {name} {grants}")
        tokens[name] = Token(await world.gate.token(*grants, name=name), grants)


async def change_role(world):
    world.model.roles["team"] = settings.random_grants(world.random)
    await reload(world.gate, world.config())


async def change_index(world):
    world.model.indexes = settings.random_indexes(world.random, world.model.indexes)
    await reload(world.gate, world.config())


async def restart(world):
    world.history.append("restart")
    await world.gate.restart()


WEIGHTS = {
    upload: 8,
    promote: 2,
    delete: 3,
    yank: 4,
    hide: 3,
    unhide: 2,
    release_name: 2,
    change_upstream: 4,
    block: 2,
    unblock: 3,
    waive: 3,
    unwaive: 2,
    change_token: 2,
    change_role: 1,
    change_index: 5,
    purge: 1,
    restart: 1,
}


async def take_step(world):
    """Returns the project that it was about, if any."""
    while True:
        (step,) = world.random.choices(list(WEIGHTS), list(WEIGHTS.values()))
        try:
            project = await step(world)
        except ImpossibleError:
            continue
        world.counts["steps"] += 1
        world.counts[f"step: {step.__name__}"] += 1
        return project
