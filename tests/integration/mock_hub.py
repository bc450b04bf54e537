"""The Hugging Face Hub, as far as kernels are uploaded to it and loaded from it."""

import base64
import hashlib
import json
from dataclasses import dataclass, field

from mock_server import MockServer, Reply, ranged, route

API = r"/api/(kernel|model)s/([^/]+/[^/]+)"
GIT_HASH = "sha1"
WEB = r"/(?:(kernel)s/)?([^/]+/[^/]+?)"


def refusal(status, message, code=None):
    return Reply(status, {"error": message}, {"X-Error-Code": code} if code else {})


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def blob_id(data):
    return hashlib.new(GIT_HASH, b"blob %d\0" % len(data) + data).hexdigest()


@dataclass(frozen=True)
class File:
    data: bytes
    lfs: bool = False

    def entry(self, path):
        entry = {"type": "file", "path": path, "size": len(self.data), "oid": blob_id(self.data)}
        if not self.lfs:
            return entry
        lfs = {"oid": sha256(self.data), "size": len(self.data), "pointerSize": 130}
        return entry | {"oid": blob_id(lfs["oid"].encode()), "lfs": lfs}


@dataclass
class Repo:
    private: bool = False
    trees: dict = field(default_factory=dict)  # by commit: {path: File}
    messages: dict = field(default_factory=dict)
    refs: dict = field(default_factory=dict)  # "main" or "refs/pr/1": commit
    tags: dict = field(default_factory=dict)
    pull_requests: list = field(default_factory=list)

    def commit_of(self, revision):
        commit = self.refs.get(revision) or self.tags.get(revision) or revision
        if commit not in self.trees:
            raise refusal(404, f"Invalid rev id: {revision}", "RevisionNotFound")
        return commit

    def commit(self, ref, tree, message=""):
        commit = hashlib.sha1(repr((len(self.trees), ref, sorted(tree))).encode()).hexdigest()
        self.trees[commit], self.messages[commit], self.refs[ref] = tree, message, commit
        return commit

    def files(self, revision):
        return {path: file.data for path, file in self.trees[self.commit_of(revision)].items()}


class MockHub(MockServer):
    """`storage` stands for the buckets and the CDN, which must never see a token."""

    HOSTS = ("api", "storage")
    TOKEN = "hf_WriteTokenOfTheMock"
    READ_TOKEN = "hf_ReadTokenOfTheMock"

    def __init__(self):
        super().__init__()
        self.repos = {}  # by (type, "owner/name")
        self.owners = {"me", "acme"}  # that the token may write for
        self.trusted = {"acme"}
        self.publishers = set()  # of (identity, resource)
        self.objects = {}
        self.parts = {}
        self.lfs_from = 10_000_000  # bytes; binary files go there whatever their size
        self.chunk_size = 1 << 20

    def env(self):
        return {"HF_ENDPOINT": self.urls["api"], "HF_TOKEN": self.TOKEN, "HF_HUB_DISABLE_XET": "1"}

    def is_lfs(self, sample, size):
        return size >= self.lfs_from or b"\0" in sample[:512]

    def put(self, repo_id, branch, files, kind="kernel"):
        """Commits {path: bytes} without a request, and returns the commit."""
        repo = self.repos.get((kind, repo_id)) or self.new_repo(kind, repo_id)
        new = {path: File(data, self.is_lfs(data, len(data))) for path, data in files.items()}
        self.objects |= {sha256(file.data): file.data for file in new.values() if file.lfs}
        return repo.commit(branch, repo.trees[repo.refs.get(branch, repo.refs["main"])] | new)

    def new_repo(self, kind, repo_id, private=False):
        repo = self.repos[kind, repo_id] = Repo(private)
        repo.commit("main", {".gitattributes": File(b"*.so filter=lfs\n")})
        return repo

    def repo(self, request, kind, repo_id):
        known = request.token in (self.TOKEN, self.READ_TOKEN)
        repo = self.repos.get((kind or "model", repo_id))
        if not repo or (repo.private and not known):
            raise refusal(404 if known else 401, "Repository not found", "RepoNotFound")
        return repo

    def require_write(self, request, repo_id):
        if request.token not in (self.TOKEN, self.READ_TOKEN):
            raise refusal(401, "Invalid credentials in Authorization header")
        owned = repo_id.split("/")[0] in self.owners or request.query.get("create_pr")
        if request.token != self.TOKEN or not (owned or "refs/pr/" in request.path):
            raise refusal(403, "Forbidden: you must use a write token, or create a pull request")

    def web(self, kind, repo_id):
        return f"{self.urls['api']}/{'kernels/' if kind == 'kernel' else ''}{repo_id}"

    @route("GET", "/api/whoami-v2")
    def whoami(self, request):
        if request.token not in (self.TOKEN, self.READ_TOKEN):
            return refusal(401, "Invalid credentials in Authorization header")
        auth = {"accessToken": {"role": "write" if request.token == self.TOKEN else "read"}}
        orgs = [{"name": name} for name in sorted(self.owners - {"me"})]
        return Reply(200, {"type": "user", "name": "me", "orgs": orgs, "auth": auth})

    @route("POST", "/oauth/token")
    def exchange(self, request):
        """As `_oidc.py` of huggingface_hub asks."""
        body = request.json()
        assert body["grant_type"] == "urn:ietf:params:oauth:grant-type:token-exchange"
        assert body["subject_token_type"] == "urn:ietf:params:oauth:token-type:id_token"
        if (body["subject_token"], body["resource"]) not in self.publishers:
            return refusal(400, "invalid_grant")
        return Reply(200, {"access_token": self.TOKEN, "token_type": "bearer", "expires_in": 3600})

    @route("GET", "/api/organizations/([^/]+)/overview")
    def overview(self, request, owner):
        return Reply(200, {"name": owner, "trustedKernelPublisher": owner in self.trusted})

    @route("POST", "/api/repos/create")
    def create_repo(self, request):
        body = request.json()
        kind, repo_id = body["type"], f"{body['organization']}/{body['name']}"
        self.require_write(request, repo_id)
        if (kind, repo_id) in self.repos:
            return refusal(409, "You already created this repo")
        self.new_repo(kind, repo_id, body["private"])
        return Reply(200, {"url": self.web(kind, repo_id)})

    @route("DELETE", "/api/repos/delete")
    def delete_repo(self, request):
        body = request.json()
        kind, repo_id = body["type"], f"{body['organization']}/{body['name']}"
        self.repo(request, kind, repo_id)
        self.require_write(request, repo_id)
        del self.repos[kind, repo_id]
        return Reply(200)

    @route("GET", API + "/refs")
    def list_refs(self, request, kind, repo_id):
        repo = self.repo(request, kind, repo_id)
        refs = {"branches": [], "tags": [], "converts": [], "pullRequests": []}
        for name, commit in repo.refs.items():
            if name.startswith("refs/pr/"):
                entry, where = {"name": name.split("/")[-1], "ref": name}, "pullRequests"
            else:
                entry, where = {"name": name, "ref": f"refs/heads/{name}"}, "branches"
            refs[where].append(entry | {"targetCommit": commit})
        for name, commit in repo.tags.items():
            refs["tags"].append({"name": name, "ref": f"refs/tags/{name}", "targetCommit": commit})
        if not request.query.get("include_prs"):
            del refs["pullRequests"]
        return Reply(200, refs)

    @route("GET", API + "(?:/revision/([^/]+))?")
    def revision(self, request, kind, repo_id, revision):
        repo = self.repo(request, kind, repo_id)
        commit = repo.commit_of(revision or "main")
        return Reply(200, {"id": repo_id, "sha": commit, "private": repo.private})

    @route("GET", API + "/auth-check/write")
    def auth_check(self, request, kind, repo_id):
        self.repo(request, kind, repo_id)
        self.require_write(request, repo_id)
        return Reply(200, {})

    @route("GET", API + "/tree/([^/]+)(?:/(.*))?")
    def tree(self, request, kind, repo_id, revision, folder):
        repo = self.repo(request, kind, repo_id)
        prefix = f"{folder}/" if folder else ""
        entries = {}
        for path, file in repo.trees[repo.commit_of(revision)].items():
            entries[path] = file.entry(path)
            while "/" in path:
                path = path.rpartition("/")[0]
                entries[path] = {"type": "directory", "path": path, "size": 0, "oid": "0" * 40}
        if folder and folder not in entries:
            return refusal(404, f"{folder} does not exist on {revision}", "EntryNotFound")
        deep = request.query.get("recursive", "").lower() in ("true", "1")
        paths = [path for path in sorted(entries) if path.startswith(prefix)]
        return self.page(
            request, [entries[p] for p in paths if deep or "/" not in p[len(prefix) :]]
        )

    @route("GET HEAD", WEB + "/resolve/([^/]+)/(.+)")
    def resolve(self, request, kind, repo_id, revision, path):
        repo = self.repo(request, kind, repo_id)
        commit = repo.commit_of(revision)
        headers = {"X-Repo-Commit": commit}
        file = repo.trees[commit].get(path)
        if not file:
            return Reply(404, b"Entry not found", headers | {"X-Error-Code": "EntryNotFound"})
        if not file.lfs:
            return ranged(request, file.data, headers | {"ETag": f'"{blob_id(file.data)}"'})
        oid = sha256(file.data)
        headers |= {"X-Linked-Etag": f'"{oid}"', "X-Linked-Size": len(file.data)}
        return Reply(
            302, b"", headers | {"Location": f"{self.urls['storage']}/objects/{oid}?sig=1"}
        )

    @route("GET HEAD", "/objects/([0-9a-f]+)", "storage")
    def get_object(self, request, oid):
        return ranged(request, self.objects[oid], {"ETag": f'"{oid[:32]}"'})

    @route("POST DELETE", API + "/branch/([^/]+)")
    def branch(self, request, kind, repo_id, name):
        repo = self.repo(request, kind, repo_id)
        self.require_write(request, repo_id)
        if request.method == "DELETE":
            repo.commit_of(name)
            del repo.refs[name]
        elif name in repo.refs:
            return refusal(409, "Reference already exists")
        else:
            repo.refs[name] = repo.commit_of(request.json().get("startingPoint", "main"))
        return Reply(200, {})

    @route("GET", API + "/discussions")
    def discussions(self, request, kind, repo_id):
        every = self.repo(request, kind, repo_id).pull_requests
        found = [one for one in every if request.query.get("status") in (None, one["status"])]
        start = int(request.query.get("p", 0)) * self.page_size
        some = found[start : start + self.page_size]
        return Reply(200, {"discussions": some, "count": len(found), "start": start})

    @route("POST", API + "/preupload/([^/]+)")
    def preupload(self, request, kind, repo_id, revision):
        self.repo(request, kind, repo_id).commit_of(revision)
        self.require_write(request, repo_id)
        files = request.json()["files"]
        if len(files) > 256:
            return refusal(413, "Too many files")
        answers = []
        for file in files:
            lfs = self.is_lfs(base64.b64decode(file["sample"], validate=True), file["size"])
            mode = "lfs" if lfs else "regular"
            ignored = file["path"].endswith(".ignored")
            answers.append({"path": file["path"], "uploadMode": mode, "shouldIgnore": ignored})
        return Reply(200, {"files": answers})

    @route("POST", WEB + r"\.git/info/lfs/objects/batch")
    def lfs_batch(self, request, kind, repo_id):
        self.repo(request, kind, repo_id)
        body = request.json()
        if request.token != self.TOKEN:
            return refusal(403, "Forbidden")
        if request.headers["content-type"] != "application/vnd.git-lfs+json":
            return refusal(415, "Unsupported media type")
        answers = []
        for wanted in body["objects"]:
            oid, size = wanted["oid"], wanted["size"]
            upload = {"href": f"{self.urls['storage']}/objects/{oid}?signature=PresignedSecret"}
            if size > self.chunk_size and "multipart" in body["transfers"]:
                numbers = range(1, -(-size // self.chunk_size) + 1)
                # Neither padded nor in order.
                parts = {str(n): f"{self.urls['storage']}/parts/{oid}/{n}" for n in numbers[::-1]}
                header = {"chunk_size": str(self.chunk_size)} | parts
                upload = {"href": f"{self.urls['api']}/api/complete_multipart", "header": header}
            actions = {"upload": upload, "verify": {"href": f"{self.urls['api']}/lfs/verify"}}
            answers.append(wanted | ({} if oid in self.objects else {"actions": actions}))
        return Reply(200, {"transfer": "basic", "objects": answers})

    def store(self, oid, data):
        if sha256(data) != oid:
            return refusal(400, "The bytes do not match their id")
        self.objects[oid] = data
        return Reply(200, {})

    @route("PUT", "/objects/([0-9a-f]+)", "storage")
    def put_object(self, request, oid):
        return self.store(oid, request.body)

    @route("PUT", r"/parts/([0-9a-f]+)/(\d+)", "storage")
    def put_part(self, request, oid, number):
        etag = f'"{hashlib.md5(request.body).hexdigest()}"'
        self.parts[oid, int(number), etag] = request.body
        return Reply(200, b"", {"ETag": etag})

    @route("POST", "/api/complete_multipart")
    def complete(self, request):
        body = request.json()
        keys = [(body["oid"], part["partNumber"], part["etag"]) for part in body["parts"]]
        return self.store(body["oid"], b"".join(self.parts.get(key, b"") for key in keys))

    @route("POST", "/lfs/verify")
    def verify(self, request):
        if request.token != self.TOKEN:
            return refusal(401, "Invalid credentials in Authorization header")
        return (
            Reply(200, {}) if request.json()["oid"] in self.objects else refusal(404, "No object")
        )

    @route("POST", API + "/commit/([^/]+)")
    def commit(self, request, kind, repo_id, ref):
        repo = self.repo(request, kind, repo_id)
        self.require_write(request, repo_id)
        tree = dict(repo.trees[repo.commit_of(ref)])
        header, *operations = map(json.loads, request.body.splitlines())
        if request.headers["content-type"] != "application/x-ndjson" or len(operations) > 1000:
            return refusal(400, "Not NDJSON, or over 1000 operations")
        for operation in operations:
            key, value = operation["key"], operation["value"]
            if key == "file":
                data = base64.b64decode(value["content"], validate=True)
                if self.is_lfs(data, len(data)):
                    return refusal(400, "Your push was rejected because it contains binary files")
                tree[value["path"]] = File(data)
            elif key == "lfsFile" and value["oid"] in self.objects:
                tree[value["path"]] = File(self.objects[value["oid"]], lfs=True)
            elif key != "deletedFile" or not tree.pop(value["path"], None):
                return refusal(404, f"No such file or object: {value['path']}", "EntryNotFound")
        summary = header["value"]["summary"]
        reply = {}
        if request.query.get("create_pr"):
            number = len(repo.pull_requests) + 1
            entry = {"num": number, "title": summary, "status": "open", "isPullRequest": True}
            repo.pull_requests.append(entry | {"author": {"name": "me"}, "base": ref})
            ref = f"refs/pr/{number}"
            reply["pullRequestUrl"] = f"{self.web(kind, repo_id)}/discussions/{number}"
        commit = repo.commit(ref, tree, f"{summary}\n\n{header['value'].get('description', '')}")
        url = f"{self.web(kind, repo_id)}/commit/{commit}"
        return Reply(200, reply | {"commitOid": commit, "commitUrl": url})
