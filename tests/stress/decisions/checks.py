"""Each route of the gateway, held to the model for one principal."""

import re
import xmlrpc.client
from urllib.parse import urljoin

from tests.stress.decisions.files import ADVISORIES, PROJECTS, SHAPES, dist_of
from tests.stress.decisions.model import before_2021, for_linux
from tests.stress.decisions.settings import HOSTED, PUBLIC
from tests.support.upstream import JSON, Upstream

_LINK = re.compile(r'<a href="[^"#]*/([^"/#]+)#sha256=(\w+)"([^>]*)>')


def same(found, expected, what):
    assert found == expected, f"{what}: got {found}, and the model has {expected}"


def between(least, found, most, what):
    least, found, most = set(least), set(found), set(most)
    assert least <= found, f"{what} lacks {sorted(least - found)}; it has {sorted(found)}"
    assert found <= most, f"{what} has {sorted(found - most)}; it may have {sorted(most)}"


def summary(files):
    return {(name, file.dist.sha256[:8], file.yanked) for name, file in files.items()}


def in_json(files, hashes="hashes"):
    return {(f["filename"], f[hashes]["sha256"][:8], bool(f.get("yanked"))) for f in files}


def in_html(text):
    return {(name, sha[:8], "data-yanked" in rest) for name, sha, rest in _LINK.findall(text)}


class Visit:
    """One principal's requests to one index."""

    def __init__(self, world, who, index):
        self.world, self.model, self.index = world, world.model, index
        self.who, self.token = who, world.model.tokens[who]

    async def ask(self, route, path, statuses, refusal, method="GET", **options):
        """The reply if it is a 200. A revoked token may be refused where none is needed."""
        reply = await self.world.gate.request(method, path, token=self.token.secret, **options)
        self.world.counts["requests"] += 1
        self.world.counts[f"{route}: {reply.status}"] += 1
        self.what = f"{route} {path} as {self.who}"
        expected = {refusal} if refusal else statuses | ({401} if self.token.revoked else set())
        assert reply.status in expected, (
            f"{self.what}: got {reply.status} {reply.reason}, and the model has {expected}"
        )
        return reply if reply.status == 200 else None

    async def page(self, project, route="page", base=None, narrow=dict, forms=(JSON,)):
        answer = self.model.answer(self.index, project)
        refusal = self.model.refusal(self.token, self.index, project)
        path = f"{base or f'/{self.index}/simple'}/{project}/"
        with self._only_public(project, answer, refusal):
            for form in forms:
                headers = {"Accept": form}
                if reply := await self.ask(route, path, answer.statuses, refusal, headers=headers):
                    found = in_json(reply.json()["files"]) if form == JSON else in_html(reply.text)
                    same(found, summary(narrow(answer.files)), self.what)

    def _only_public(self, project, answer, refusal):
        allowed = [project] if answer.asks_public and not refusal else []
        return self.world.sending_upstream(allowed, f"{project} in {self.index} as {self.who}")

    async def project(self, project):
        index, both = self.index, (JSON, "text/html")
        # The second answer of each form is the prepared one.
        await self.page(project, forms=both * 2)
        await self.page(project, "view", f"/{index}/for/3.12-linux/simple", for_linux, both)
        await self.page(project, "view", f"/{index}/at/2021-01-01/simple", before_2021)
        for simple in ("simple", "+simple"):
            await self.page(project, "alias", f"/repository/{index}/{simple}")
        if index == "main":
            await self.page(project, base="/simple")
        answer = self.model.answer(index, project)
        refusal = self.model.refusal(self.token, index, project)
        with self._only_public(project, answer, refusal):
            await self._json_api(project, answer, refusal)
            for shape in SHAPES:
                await self._file(project, shape, answer, refusal)
            await self._web_page(project, answer, refusal)
        with self.world.sending_upstream([], f"search or OSV for {project} in {index}"):
            await self._search(project, answer, refusal)
            await self._osv(project, answer, refusal)

    async def _json_api(self, project, answer, refusal):
        base = f"/{self.index}/pypi/{project}"
        statuses = {403, 404} if answer.is_served and not answer.files else answer.statuses
        if reply := await self.ask("JSON API", f"{base}/json", statuses, refusal):
            files = [file for release in reply.json()["releases"].values() for file in release]
            same(in_json(files, "digests"), summary(answer.files), self.what)
        release = {name: file for name, file in answer.files.items() if file.dist.version == "2.0"}
        statuses = {200} if release else {403, 404}
        if reply := await self.ask("JSON API", f"{base}/2.0/json", statuses, refusal):
            same(in_json(reply.json()["urls"], "digests"), summary(release), self.what)

    async def _file(self, project, shape, answer, refusal):
        index, namesake = self.index, dist_of(PUBLIC, project, shape)
        name = namesake.filename
        file = answer.files.get(name) or answer.left_out.get(name)
        dist, statuses = file.dist if file else namesake, {403, 404}
        if name in answer.files:
            statuses = {200}
        elif file and not any(key[1:] == (project, name) for key in self.model.hidden):
            statuses = {403}
        keyed = dist.path(index)
        paths = [
            ("file", keyed, statuses),
            ("file", dist.path(index, "-"), statuses),
            ("alias file", f"/repository/{index}/any/folders/{name}", statuses),
        ]
        if index == "main":
            is_uploaded = name in answer.files and file.layer in HOSTED
            paths.append(("PyPI's path", Upstream.path(dist), {404} if is_uploaded else statuses))
        for route, path, expected in paths:
            if reply := await self.ask(route, path, expected, refusal):
                assert reply.body == dist.data, f"{self.what}: other bytes"
                self.model.downloaded.add((file.layer, dist.sha256))
        if dist != namesake:
            await self.ask("namesake's file", namesake.path(index), {403, 404}, refusal)
            if index == "main":
                await self.ask("namesake's file", Upstream.path(namesake), {403, 404}, refusal)
        if shape != "sdist" and (
            reply := await self.ask("metadata", f"{keyed}.metadata", statuses, refusal)
        ):
            same(reply.body, dist.metadata, self.what)
        if shape == "attested":
            await self.ask("provenance", f"{keyed}/provenance", statuses, refusal)

    async def _web_page(self, project, answer, refusal):
        """It also explains a refusal, so what counts is which files it links to."""
        path = f"/-/indexes/{self.index}/projects/{project}"
        statuses = {200} if answer.is_served else {200, 403, 404}
        release = [file.dist for file in answer.files.values() if file.dist.version == "2.0"]
        query = "?version=2.0" if release else ""
        if reply := await self.ask("web page", path + query, statuses, refusal):
            links = re.findall(r'href="([^"#]*packages/[^"#]*)', reply.text)
            served = [file.dist.path(self.index) for file in answer.files.values()]
            links = {urljoin(path, link).removesuffix("/provenance") for link in links}
            found = {f"/packages/{self.index}/{link.split('/', 3)[3]}" for link in links}
            between((dist.path(self.index) for dist in release), found, served, self.what)
            for link in links:
                await self.ask("web page's link", link, {200}, None, "HEAD")

    async def _search(self, project, answer, refusal):
        path = f"/-/api/search?q={project}&index={self.index}"
        may_be_refused = self.model.refusal(self.token, self.index, "*")
        statuses = {200, may_be_refused} if refusal else {200}
        if reply := await self.ask("search", path, statuses, None):
            found = {hit["layer"] for hit in reply.json()["results"] if hit["project"] == project}
            allowed = answer.owners if answer.is_served and not refusal else []
            between([], found, allowed, self.what)
            if allowed and any(file.layer in HOSTED for file in answer.files.values()):
                assert found, f"{self.what} lacks it"

    async def _osv(self, project, answer, refusal):
        name, _, version = next(each for each in ADVISORIES if each[1] == project)
        path = f"/{self.index}/osv/v1/query"
        query = {"package": {"name": project, "ecosystem": "PyPI"}, "version": version}
        layers = {f.layer for f in answer.files.values() if f.dist.version == version}
        has_source = self.model.sources(self.index)
        is_clear = len(layers) == 1 and len(set(answer.owners)) == 1
        covered = is_clear and self.model.sources(self.index, *layers)
        statuses = {200, 503}
        if not has_source or (is_clear and layers == {PUBLIC} and not covered):
            statuses = {503}
        elif covered or (is_clear and layers <= set(HOSTED)):
            statuses = {200}
        if refusal:
            statuses = {refusal} if has_source else {refusal, 503}
        if (reply := await self.ask("OSV", path, statuses, None, "POST", json=query)) and is_clear:
            found = [record["id"] for record in reply.json().get("vulns", [])]
            same(found, [name] if covered else [], f"{self.what} for {project}")

    async def catalog(self):
        answers = {project: self.model.answer(self.index, project) for project in PROJECTS}
        with self.world.sending_upstream([], f"the catalog of {self.index}"):
            await self._root_list(answers)
            await self._changelog(answers)

    async def _root_list(self, answers):
        refusal = self.model.refusal(self.token, self.index, "*")
        path, headers = f"/{self.index}/simple/", {"Accept": JSON}
        if reply := await self.ask("root list", path, {200}, refusal, headers=headers):
            between(
                (name for name, answer in answers.items() if answer.files),
                (each["name"] for each in reply.json()["projects"]),
                (name for name, answer in answers.items() if answer.is_served),
                self.what,
            )

    async def _changelog(self, answers):
        model = self.model
        if not (layers := [each for each in model.leaves(self.index) if each in HOSTED]):
            return
        reply = await self.ask(
            *("changelog", f"/{self.index}/pypi", {200}),
            *(model.refusal(self.token, self.index, "*", layers), "POST"),
            data=xmlrpc.client.dumps((0,), "changelog_since_serial"),
            headers={"Content-Type": "text/xml"},
        )
        if not reply:
            return
        rows = xmlrpc.client.loads(reply.body)[0][0]
        serials = [row[4] for row in rows]
        same(serials, sorted(set(serials)), self.what)
        served = (file for answer in answers.values() for file in answer.files.values())
        between(
            (file.dist.filename for file in served if file.layer in HOSTED),
            (row[3].split()[-1] for row in rows if row[3].startswith("add file")),
            (
                name
                for layer in layers
                for files in (*model.held[layer].values(), model.released[layer])
                for name in files
            ),
            self.what,
        )
