"""A browser, as far as plain HTTP can be one: it keeps a cookie and sends a page's own forms."""

from http.cookies import SimpleCookie

from selectolax.lexbor import LexborHTMLParser
from yarl import URL

from wheelgate.gateway.web.sessions import COOKIE


class Page:
    def __init__(self, path, reply):
        self.path, self.status, self.headers = path, reply.status, reply.headers
        self.source = reply.text
        self.tree = LexborHTMLParser(reply.text)

    @property
    def text(self):
        return self.texts("main")[0]

    def texts(self, selector):
        return [" ".join(node.text().split()) for node in self.tree.css(selector)]

    def resolve(self, link):
        return URL(f"http://gate{self.path}", encoded=True).join(URL(link)).raw_path_qs

    def link(self, label):
        """Where the link with this text leads, or None."""
        nodes = (node for node in self.tree.css("a[href]") if node.text().strip() == label)
        return next((self.resolve(node.attributes["href"]) for node in nodes), None)

    @property
    def verbs(self):
        return [text.lower() for text in self.texts(".actions summary")]


class Visitor:
    def __init__(self, gate, **headers):
        self.gate = gate
        self.headers = headers
        self.cookie = None

    async def request(self, method, path, **options):
        cookie = {"Cookie": f"{COOKIE}={self.cookie.value}"} if self.cookie else {}
        headers = self.headers | cookie
        reply = await self.gate.request(method, path, token=None, headers=headers, **options)
        self.cookie = SimpleCookie(reply.headers.get("Set-Cookie", "")).get(COOKIE, self.cookie)
        page = Page(path, reply)
        if reply.status == 303 and "://" not in reply.headers["Location"]:
            return await self.get(page.resolve(reply.headers["Location"]))
        return page

    async def get(self, path):
        return await self.request("GET", path)

    async def submit(self, page, ending, /, **fields):
        form = page.tree.css_first(f'form[action$="{ending}"]')
        assert form, f"{page.path} has no form for {ending}"
        hidden = (node.attributes for node in form.css("input[type=hidden]"))
        data = {each["name"]: each["value"] or "" for each in hidden} | fields
        return await self.request("POST", page.resolve(form.attributes["action"]), data=data)

    async def post(self, path, **fields):
        """A form that no page offered, with this session's own CSRF value."""
        csrf = (await self.get("/")).tree.css_first("[name=csrf]").attributes["value"]
        return await self.request("POST", path, data={"csrf": csrf, **fields})


async def signed_in(gate, token=None, prefix="", **headers):
    visitor = Visitor(gate, **headers)
    form = await visitor.get(f"{prefix}/-/sign-in")
    home = await visitor.submit(form, "sign-in", token=token or gate.admin)
    assert "Sign out" in home.source
    return visitor


async def through_sso(gate, issuer, subject, back_at=None, place=""):
    """The visitor, and the page that they end on. The provider returns them to `back_at`."""
    visitor = Visitor(gate)
    leaving = await visitor.get(f"/-/sign-in/sso?next={place}")
    visitor.gate = back_at or gate
    callback = issuer.authorize(leaving.headers["Location"], subject)
    return visitor, await visitor.get(callback.raw_path_qs)


def project(name, index="main", query=""):
    return f"/-/indexes/{index}/projects/{name}{query}"
