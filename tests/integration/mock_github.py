"""GitHub's releases, with the traps that its API has."""

import hashlib
import itertools
import re
from dataclasses import dataclass, field
from urllib.parse import quote

from mock_server import MockServer, Reply, ranged, route

REPO = r"/repos/([^/]+/[^/]+)"


def refusal(status, message, code=None):
    return Reply(status, {"message": message} | ({"errors": [{"code": code}]} if code else {}))


@dataclass
class Asset:
    id: int
    name: str
    data: bytes
    state: str = "uploaded"
    has_digest: bool = True  # only those since June 2025 do


@dataclass
class Release:
    id: int
    tag_name: str
    name: str = ""
    body: str | None = None
    draft: bool = False
    prerelease: bool = False
    target_commitish: str = "main"
    make_latest: str = "true"
    assets: list = field(default_factory=list)

    def files(self):
        return {asset.name: asset.data for asset in self.assets}


@dataclass
class Repository:
    token: str
    releases: list = field(default_factory=list)
    tags: dict = field(default_factory=dict)
    commits: set | None = None  # None has them all
    immutable: bool = False
    private: bool = False
    # Commits whose workflows differ from every branch's. Tagging one takes `workflows: write`.
    other_workflows: set = field(default_factory=set)


class MockGitHub(MockServer):
    """`storage` serves the assets' bytes, and must never see a token."""

    HOSTS = ("api", "uploads", "web", "storage")
    TOKEN = "ghs_TokenOfTheMock"
    READ_TOKEN = "ghp_ReadTokenOfTheMock"

    def __init__(self):
        super().__init__()
        self.repos = {"acme/demo": Repository(self.TOKEN)}
        self.ids = itertools.count(1)

    def env(self):
        return {
            "GITHUB_API_URL": self.urls["api"],
            "GITHUB_SERVER_URL": self.urls["web"],
            "GITHUB_REPOSITORY": "acme/demo",
            "GITHUB_TOKEN": self.TOKEN,
        }

    def releases(self, name="acme/demo"):
        by_tag = {release.tag_name: release for release in self.repos[name].releases}
        assert len(by_tag) == len(self.repos[name].releases), "two releases share a tag"
        return by_tag

    def add_release(self, tag, repo="acme/demo", **fields):
        self.repos[repo].releases.insert(0, Release(next(self.ids), tag, **fields))
        return self.repos[repo].releases[0]

    def add_asset(self, release, name, data, **fields):
        release.assets.append(Asset(next(self.ids), name, data, **fields))
        return release.assets[-1]

    def repo(self, request, name):
        if not request.headers.get("user-agent"):
            raise refusal(403, "Please make sure your request has a User-Agent header")
        known = {"", self.READ_TOKEN, *(repo.token for repo in self.repos.values())}
        if request.token not in known:
            raise refusal(401, "Bad credentials")
        if name not in self.repos:
            raise refusal(404, "Not Found")
        if request.method != "GET" and request.token != self.repos[name].token:
            raise refusal(403, "Resource not accessible by integration")
        return self.repos[name]

    def visible(self, request, name):
        repo = self.repo(request, name)
        return [one for one in repo.releases if not one.draft or request.token == repo.token]

    def release(self, request, name, number):
        for release in self.visible(request, name):
            if release.id == int(number):
                return release
        raise refusal(404, "Not Found")

    def require_mutable(self, name, release):
        if self.repos[name].immutable and not release.draft:
            raise refusal(422, "Cannot change the assets of an immutable release")

    def asset_json(self, name, release, asset):
        tag = f"untagged-{release.id}" if release.draft else quote(release.tag_name)
        whole = asset.has_digest and asset.state == "uploaded"
        url = f"{self.urls['web']}/{name}/releases/download/{tag}/{quote(asset.name)}"
        return {
            "id": asset.id,
            "name": asset.name,
            "state": asset.state,
            "size": len(asset.data),
            "digest": f"sha256:{hashlib.sha256(asset.data).hexdigest()}" if whole else None,
            "browser_download_url": url,
        }

    def release_json(self, name, release):
        uploads = f"{self.urls['uploads']}/repos/{name}/releases/{release.id}/assets"
        return vars(release) | {
            "immutable": self.repos[name].immutable and not release.draft,
            "html_url": f"{self.urls['web']}/{name}/releases/tag/{quote(release.tag_name)}",
            "upload_url": uploads + "{?name,label}",
            "assets": [self.asset_json(name, release, a) for a in release.assets[: self.page_size]],
        }

    @route("GET", REPO)
    def get_repo(self, request, name):
        repo = self.repo(request, name)
        reply = {"full_name": name, "html_url": f"{self.urls['web']}/{name}"}
        reply["private"] = repo.private
        # A workflow's token is told nothing true about its rights.
        personal = not request.token.startswith("ghs_")
        rights = {"pull": personal, "push": personal and request.token == repo.token}
        return Reply(200, reply | ({"permissions": rights} if request.token else {}))

    @route("GET", REPO + "/commits/(.+)")
    def get_commit(self, request, name, ref):
        repo = self.repo(request, name)
        if ref.startswith("tags/"):
            commit = repo.tags.get(ref.removeprefix("tags/"))
        else:
            commit = ref if repo.commits is None or ref in repo.commits else None
        return Reply(200, {"sha": commit}) if commit else refusal(422, f"No commit found: {ref}")

    @route("GET", REPO + "/releases/tags/(.+)")
    def by_tag(self, request, name, tag):
        for release in self.repo(request, name).releases:
            if release.tag_name == tag and not release.draft:
                return Reply(200, self.release_json(name, release))
        return refusal(404, "Not Found")

    def update(self, name, release, fields):
        repo = self.repos[name]
        wanted = vars(release) | fields
        others = [one for one in repo.releases if one is not release and not one.draft]
        if not wanted["draft"] and wanted["tag_name"] in [one.tag_name for one in others]:
            raise refusal(422, "Validation Failed", "already_exists")
        if repo.commits is not None and wanted["target_commitish"] not in {"main", *repo.commits}:
            raise refusal(422, "Validation Failed", "invalid")
        if fields.get("target_commitish") in repo.other_workflows:
            raise refusal(403, "Resource not accessible by integration")
        if set(wanted) != set(vars(release)) or not isinstance(wanted["make_latest"], str):
            raise refusal(422, "Invalid request")
        vars(release).update(fields)
        if not release.draft:
            repo.tags.setdefault(release.tag_name, release.target_commitish)
        return self.release_json(name, release)

    @route("GET POST", REPO + "/releases")
    def all_releases(self, request, name):
        releases = self.visible(request, name)
        if request.method == "GET":
            return self.page(request, [self.release_json(name, release) for release in releases])
        release = Release(next(self.ids), "")
        reply = self.update(name, release, request.json())
        self.repos[name].releases.insert(0, release)
        return Reply(201, reply)

    @route("POST", REPO + "/releases/generate-notes")
    def generate_notes(self, request, name):
        self.repo(request, name)
        return Reply(200, {"name": request.json()["tag_name"], "body": ""})

    @route("GET PATCH", REPO + r"/releases/(\d+)")
    def one_release(self, request, name, number):
        release = self.release(request, name, number)
        if request.method == "GET":
            return Reply(200, self.release_json(name, release))
        return Reply(200, self.update(name, release, request.json()))

    @route("GET", REPO + r"/releases/(\d+)/assets")
    def list_assets(self, request, name, number):
        release = self.release(request, name, number)
        return self.page(request, [self.asset_json(name, release, a) for a in release.assets])

    def stored_name(self, release, wanted):
        name = re.sub(r"[^A-Za-z0-9\-_+@.]+", ".", wanted)
        if name in release.files():
            raise refusal(422, "Validation Failed", "already_exists")
        return name

    @route("POST", REPO + r"/releases/(\d+)/assets", "uploads")
    def upload(self, request, name, number):
        release = self.release(request, name, number)
        self.require_mutable(name, release)
        if "content-type" not in request.headers or not request.body:
            return refusal(400, "Bad Content-Type or Content-Length")
        stored = self.stored_name(release, request.query["name"])
        asset = self.add_asset(release, stored, request.body)
        return Reply(201, self.asset_json(name, release, asset))

    def to_storage(self, asset):
        return Reply(302, b"", {"Location": f"{self.urls['storage']}/assets/{asset.id}?sig=1"})

    @route("GET PATCH DELETE", REPO + r"/releases/assets/(\d+)")
    def one_asset(self, request, name, number):
        pairs = [(r, a) for r in self.visible(request, name) for a in r.assets]
        release, asset = next(((r, a) for r, a in pairs if a.id == int(number)), (None, None))
        if not asset:
            return refusal(404, "Not Found")
        if request.method != "GET":
            self.require_mutable(name, release)
        elif request.headers["accept"] == "application/octet-stream":
            return self.to_storage(asset)
        if request.method == "DELETE":
            release.assets.remove(asset)
            return Reply(204)
        if request.method == "PATCH":
            asset.name = self.stored_name(release, request.json()["name"])
        return Reply(200, self.asset_json(name, release, asset))

    @route("GET HEAD", r"/([^/]+/[^/]+)/releases/download/(.+)/([^/]+)", "web")
    def download(self, request, name, tag, file):
        release = self.releases(name).get(tag)
        for asset in (
            release.assets if release and not release.draft and not self.repos[name].private else []
        ):
            if asset.name == file:
                return self.to_storage(asset)
        return refusal(404, "Not Found")

    @route("GET HEAD", r"/assets/(\d+)", "storage")
    def stored(self, request, number):
        releases = [release for repo in self.repos.values() for release in repo.releases]
        (data,) = [a.data for release in releases for a in release.assets if a.id == int(number)]
        return ranged(request, data, {"ETag": f'"{number}"'})
