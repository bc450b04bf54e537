#include "publish/hub_repo.hpp"

#include "base/hash.hpp"
#include "base/process.hpp"
#include "base/utf8.hpp"
#include "publish/secrets.hpp"
#include "publish/service.hpp"

namespace km {
namespace {

constexpr size_t kFilesPerQuestion = 256;
constexpr size_t kSampleSize = 512;

Value lfs_object(const HubFile& file) {
  return Value::table().set("oid", file.sha256).set("size", size_t{file.size});
}

// A string's own line ends are escaped.
std::string ndjson_line(const char* key, const Value& value) {
  return replace_all(to_json(Value::table().set("key", key).set("value", value)), "\n", "") + "\n";
}

std::string github_identity(const std::string& audience) {
  const std::string url = get_env("ACTIONS_ID_TOKEN_REQUEST_URL");
  const std::string token = token_from({"ACTIONS_ID_TOKEN_REQUEST_TOKEN"});
  const char* hint =
      "give the job `permissions: id-token: write`; outside GitHub, set HF_OIDC_ID_TOKEN";
  if (url.empty() || token.empty())
    throw Error("this job cannot prove to the Hub that it is a Trusted Publisher", hint);
  Service github("GitHub's identity service", url, token, hint);
  const std::string asked = fmt::format("{}{}audience={}", url, has(url, "?") ? '&' : '?',
                                        http::percent_encode(audience));
  std::string identity = github.call(github.request("GET", asked)).find("value").string();
  remember_secret(identity);
  return identity;
}

}  // namespace

HubFile HubFile::read(std::string path, const fs::path& source) {
  if (!is_utf8(path)) {
    throw InputError(fmt::format("the name of {} is not UTF-8", printable(source.native())),
                     "rename it");
  }
  HubFile file{std::move(path), source, fs::file_size(source), sha256_file(source)};
  if (file.sha256.empty()) throw_errno("read", source);
  return file;
}

bool HubFile::has_id(const std::string& id) const {
  return id == sha256 || has_git_blob_id(source, size, id);
}

HubService::HubService(std::string endpoint, std::string token, std::string access_hint)
    : Service("the Hub", std::move(endpoint), std::move(token), std::move(access_hint)) {
  rate_limit = [](const http::Response& response, std::string_view method, unsigned) {
    return hub_throttle(response, method != "POST");
  };
}

HubRepo::HubRepo(Service& api, std::string id)
    : api_(api),
      hub_(api.base(), std::move(id), [&api](const std::string& url, const std::string&) {
        return api.expect(api.request("GET", url));
      }) {}

http::Request HubRepo::harmless_post(const std::string& where, const Value& json) const {
  http::Request request = api_.request("POST", where, json);
  request.retries.repeat_any_method = true;
  return request;
}

std::optional<Strings> HubRepo::branches() try {
  Strings names;
  for (const auto& [name, commit] : hub_.branches()) names.push_back(name);
  return names;
} catch (const Refused& refusal) {
  if (refusal.status != 404) throw;
  return std::nullopt;
}

// huggingface_hub asks this of models only, so an answer other than a refusal proves nothing.
void HubRepo::require_write_access() {
  const http::Request request = api_.request("GET", hub_.api_url("auth-check/write"));
  const http::Response response = api_.send(request);
  if (response.status == 403) api_.refused(request, response);
}

HubRepo::Tree HubRepo::tree(const std::string& revision, bool recursive) {
  Tree tree;
  for (const HubEntry& file : hub_.files(revision, "", recursive)) tree[file.path] = file.blob;
  return tree;
}

std::optional<int64_t> HubRepo::find_pull_request(const std::string& title,
                                                  const std::string& author) {
  int64_t seen = 0;
  for (int page = 0;; ++page) {
    const Value reply =
        api_.find(fmt::format("{}?type=pull_request&status=open&author={}&p={}",
                              hub_.api_url("discussions"), http::percent_encode(author), page));
    const std::vector<Value> found = reply.find("discussions").items();
    for (const Value& one : found) {
      if (one.find("title").string_or("") == title &&
          one.find("author").find("name").string_or("") == author) {
        return one.find("num").integer();
      }
    }
    seen += static_cast<int64_t>(found.size());
    if (found.empty() || seen >= reply.find("count").integer()) return std::nullopt;
  }
}

Value HubRepo::identity() const {
  const Strings parts = split(hub_.repository(), "/");
  return Value::table().set("name", parts[1]).set("organization", parts[0]).set("type", "kernel");
}

bool HubRepo::create(bool is_private) {
  const http::Request request =
      harmless_post("/api/repos/create", identity().set("private", is_private));
  http::Response response;
  reconcile([&] {
    response = api_.send(request);
    // Any other 409 says that it exists.
    if (response.status == 409 && has(response.body, "conflicting operation"))
      throw Unsure(api_.complaint(request, response), std::nullopt);
  });
  if (response.status == 403) {
    throw Error(api_.complaint(request, response),
                fmt::format("the Hub must approve {} for publishing kernels, and {}", hub_.owner(),
                            api_.access_hint()));
  }
  if (!response.ok() && response.status != 409) api_.refused(request, response);
  return response.ok();
}

bool HubRepo::remove() {
  const http::Response response =
      api_.send(api_.request("DELETE", "/api/repos/delete", identity()));
  return response.ok() || response.status == 404;
}

void HubRepo::create_branch(const std::string& name, const std::string& from) {
  Value body = Value::table();
  if (!from.empty()) body.set("startingPoint", from);
  api_.expect_or(409, harmless_post(hub_.api_url("branch", name), body));
}

void HubRepo::delete_branch(const std::string& name) {
  api_.expect_or(404, api_.request("DELETE", hub_.api_url("branch", name)));
}

std::vector<const HubFile*> HubRepo::find_large(const HubCommit& commit) {
  std::vector<const HubFile*> asked;
  for (const HubFile& file : commit.files) {
    if (file.size > 0) asked.push_back(&file);
  }
  std::vector<const HubFile*> large;
  for (size_t start = 0; start < asked.size(); start += kFilesPerQuestion) {
    Value files = Value::list();
    for (size_t i = start; i < std::min(start + kFilesPerQuestion, asked.size()); ++i) {
      const MappedFile content(asked[i]->source);
      files.push(Value::table()
                     .set("path", asked[i]->path)
                     .set("size", size_t{asked[i]->size})
                     .set("sample", to_base64(content.bytes().substr(0, kSampleSize))));
    }
    const Value reply =
        api_.call(harmless_post(fmt::format("{}{}", hub_.api_url("preupload", commit.revision),
                                            commit.opens_pull_request ? "?create_pr=1" : ""),
                                Value::table().set("files", files)));
    for (const Value& answer : reply.find("files").items()) {
      const auto file = std::ranges::find(asked, answer.find("path").string(), &HubFile::path);
      if (file == asked.end()) continue;
      // Without it the variant would not match its own digests.
      if (answer.find("shouldIgnore").boolean_or(false)) {
        throw Error(
            fmt::format("the .gitignore of {} leaves out {}", hub_.repository(), (*file)->path),
            "remove that pattern in the repository on the Hub");
      }
      if (answer.find("uploadMode").string() == "lfs") large.push_back(*file);
    }
  }
  return large;
}

http::Request HubRepo::lfs_request(const std::string& where, const Value& json) const {
  http::Request request = harmless_post(where, json);
  request.headers = {{"Accept", "application/vnd.git-lfs+json"},
                     {"Content-Type", "application/vnd.git-lfs+json"}};
  return request;
}

void HubRepo::store(const std::vector<const HubFile*>& files, const std::string& revision) {
  // Addresses for uploads expire, so each is asked for just before its use.
  for (const HubFile* file : files) {
    const Value reply =
        api_.call(lfs_request(url() + ".git/info/lfs/objects/batch",
                              Value::table()
                                  .set("operation", "upload")
                                  .set("transfers", Strings{"basic", "multipart"})
                                  .set("hash_algo", "sha256")
                                  .set("ref", Value::table().set("name", revision))
                                  .set("objects", Value::list().push(lfs_object(*file)))));
    for (const Value& object : reply.find("objects").items()) {
      if (const Value error = object.find("error")) {
        throw Error(fmt::format("the Hub refuses {}: {}", file->path,
                                printable(scrub(error.find("message").string_or("")))));
      }
      if (const Value actions = object.find("actions")) store_one(*file, actions);
    }
  }
}

void HubRepo::store_one(const HubFile& file, const Value& actions) {
  const auto put = [&](const std::string& url, uint64_t offset, uint64_t size,
                       const Value& header) {
    http::Request request = api_.request("PUT", url);
    // The address or its headers carry their own permission.
    request.credentials = {};
    for (const Value& entry : header.entries()) {
      request.credentials.headers.emplace_back(entry.key(), entry.string());
    }
    request.file = {file.source, offset, size};
    return api_.expect(request, file.path);
  };
  const Value upload = actions.find("upload");
  const Value header = upload.find("header");
  if (const Value chunk = header.find("chunk_size")) {
    const uint64_t size = chunk.type() == Value::Type::integer
                              ? chunk.integer()
                              : parse_number(chunk.string()).value_or(0);
    std::map<uint64_t, std::string> urls;
    for (const Value& entry : header.entries()) {
      if (const auto number = parse_number(entry.key())) urls[*number] = entry.string();
    }
    if (size == 0 || urls.size() != (file.size + size - 1) / size) {
      throw Error(fmt::format("the Hub offers the wrong number of parts for {}", file.path));
    }
    Value parts = Value::list();
    size_t done = 0;
    for (const auto& [number, url] : urls) {
      const uint64_t offset = done++ * size;
      const auto response = put(url, offset, std::min(size, file.size - offset), {});
      parts.push(Value::table().set("partNumber", done).set("etag", response.header("etag")));
    }
    api_.expect(lfs_request(upload.find("href").string(),
                            Value::table().set("oid", file.sha256).set("parts", parts)));
  } else if (upload) {
    put(upload.find("href").string(), 0, file.size, header);
  }
  if (const Value verify = actions.find("verify")) {
    api_.expect(lfs_request(verify.find("href").string(), lfs_object(file)));
  }
}

std::optional<int64_t> HubRepo::commit(const HubCommit& commit) {
  const std::vector<const HubFile*> large = find_large(commit);
  store(large, commit.revision);
  http::Request request =
      api_.request("POST", fmt::format("{}{}", hub_.api_url("commit", commit.revision),
                                       commit.opens_pull_request ? "?create_pr=1" : ""));
  request.headers.emplace_back("Content-Type", "application/x-ndjson");
  request.body = ndjson_line(
      "header",
      Value::table().set("summary", commit.summary).set("description", commit.description));
  for (const HubFile& file : commit.files) {
    Value value = Value::table().set("path", file.path);
    if (file.source.empty()) {
      request.body += ndjson_line("deletedFile", value);
    } else if (contains(large, &file)) {
      value.set("algo", "sha256").set("oid", file.sha256).set("size", size_t{file.size});
      request.body += ndjson_line("lfsFile", value);
    } else {
      const std::string content = read_file(file.source);
      if (sha256(content) != file.sha256) {
        throw Error(display_path(file.source) + " changed while it was being published",
                    "let the build finish, then publish again");
      }
      request.body +=
          ndjson_line("file", value.set("encoding", "base64").set("content", to_base64(content)));
    }
  }
  const http::Response response = api_.send(request, "committing");
  // Another commit to the branch is under way.
  if (response.status == 409 || response.status == 412) {
    throw Unsure(api_.complaint(request, response), std::nullopt);
  }
  if (!response.ok()) api_.refused(request, response);
  if (!commit.opens_pull_request) return std::nullopt;
  const std::string url = api_.json_of(response).find("pullRequestUrl").string();
  const auto number = parse_number(url.substr(url.rfind('/') + 1));
  if (!number) throw Error("the Hub did not name the pull request that it opened");
  return static_cast<int64_t>(*number);
}

std::string trusted_publisher_token(const std::string& endpoint, const std::string& resource) {
  const std::string given = token_from({"HF_OIDC_ID_TOKEN"});
  // One that is given cannot be renewed, and is likely to expire before what it was traded for.
  static std::map<Strings, std::string> traded;
  const Strings key{endpoint, resource, given};
  if (!given.empty() && traded.contains(key)) return traded[key];
  const std::string hint =
      fmt::format("add this job as a Trusted Publisher in the settings of {} on the Hub", resource);
  HubService hub(endpoint, "", hint);
  http::Request request =
      hub.request("POST", "/oauth/token",
                  Value::table()
                      .set("grant_type", "urn:ietf:params:oauth:grant-type:token-exchange")
                      .set("subject_token_type", "urn:ietf:params:oauth:token-type:id_token")
                      .set("subject_token", given.empty() ? github_identity(endpoint) : given)
                      .set("resource", resource));
  request.retries.repeat_any_method = true;
  const http::Response response = hub.send(request);
  if (!response.ok()) throw Error(hub.complaint(request, response), hint);
  const std::string token = hub.json_of(response).find("access_token").string();
  remember_secret(token);
  return traded[key] = token;
}

}  // namespace km
