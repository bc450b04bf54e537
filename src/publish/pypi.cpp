// PyPI never lets a name be used again, and cannot be asked whether it will take a file. So `check`
// applies its known rules beforehand, and `plan` reads the project's page on the index to skip
// equal files and to refuse different ones.
//
// An upload whose tool reports a failure may still have arrived. The page is then read again, and
// the file's digest decides.
#include "publish/pypi.hpp"

#include <array>
#include <ctime>

#include "base/console.hpp"
#include "base/error.hpp"
#include "base/hash.hpp"
#include "base/process.hpp"
#include "base/url.hpp"
#include "base/utf8.hpp"
#include "compat/claims.hpp"
#include "publish/secrets.hpp"
#include "publish/service.hpp"
#include "publish/simple_page.hpp"

namespace km {
namespace {

constexpr uint64_t kPyPIFileLimit = uint64_t{100} << 20;
constexpr int kDaysToAddFiles = 14;

// PyPI's own address, without the mirrors that pip may be set to: they can be behind.
std::string pips_default_index() {
  Environment env = current_environment();
  std::erase_if(env, [](const auto& entry) { return entry.first.starts_with("PIP_"); });
  env["PIP_CONFIG_FILE"] = "/dev/null";
  env["COLUMNS"] = "1000";
  for (Strings argv : {Strings{"pip"}, Strings{"python3", "-m", "pip"}}) {
    append(argv, {"download", "--help"});
    const std::string help = run({.argv = argv, .env = env}).output;
    const size_t start = help.find("http", std::min(help.find("--index-url <"), help.size()));
    if (start != std::string::npos) return help.substr(start, help.find(')', start) - start);
  }
  return {};
}

std::string days_ago(int days) {
  const std::time_t moment = std::time(nullptr) - std::time_t{days} * 24 * 3600;
  // Not fmt's chrono, whose version 10.1 does not compile with a recent clang.
  std::tm parts{};
  std::array<char, 32> text{};
  std::strftime(text.data(), text.size(), "%FT%T", gmtime_r(&moment, &parts));
  return text.data();
}

// PEP 691's form has the same facts as a page, and the time of each upload.
std::vector<PageLink> links_of(const http::Response& response) {
  if (!has(response.header("content-type"), "json")) return SimplePage(response.body).links();
  std::vector<PageLink> links;
  for (const Value& file : parse_json(response.body, "its listing").find("files").items()) {
    std::string href = file.find("url").string();
    if (const Value digest = file.find("hashes").find("sha256"))
      href += "#sha256=" + digest.string();
    links.push_back({file.find("filename").string(),
                     href,
                     {{"data-upload-time", file.find("upload-time").string_or("")}}});
  }
  return links;
}

// An installer chooses by platform, so each may have a variant of its own. "" stands for any.
std::map<std::string, Strings> variants_by_platform(const DistFiles& files) {
  std::map<std::string, DistFiles> wheels;
  for (const DistFile* file : files) {
    if (!file->wheel) continue;
    const Claims claims = wheel_claims(*file->wheel, {});
    wheels[claims.os == "any" ? "" : claims.cpu + "-" + claims.os].push_back(file);
  }
  std::map<std::string, Strings> variants;
  for (const auto& [platform, own] : wheels) variants[platform] = variants_of(own);
  return variants;
}

bool is_any_set(const Strings& variables) {
  return std::ranges::any_of(variables,
                             [](const auto& name) { return !get_env(name.c_str()).empty(); });
}

// In a workflow the tools print a token that they have minted, for the runner to hide.
std::string without_secrets(const std::string& output) {
  constexpr std::string_view kMask = "::add-mask::";
  Strings kept;
  for (const std::string_view line : lines(output)) {
    if (line.starts_with(kMask)) {
      remember_secret(trim(line.substr(kMask.size())));
    } else if (!trim(line).empty()) {
      kept.push_back(fmt::format("  {}", trim(line)));
    }
  }
  return scrub(join(kept, "\n"));
}

}  // namespace

Uploader::Uploader(const PyPISettings& settings, fs::path root)
    : settings_(settings), root_(std::move(root)), url_(settings.upload_url) {
  // Either tool's variable counts, lest the other tool send to PyPI what was meant for elsewhere.
  Strings variables{"UV_PUBLISH_URL", "TWINE_REPOSITORY_URL"};
  if (settings.tool == "twine") std::swap(variables[0], variables[1]);
  for (const std::string& name : variables) {
    if (url_.empty()) url_ = get_env(name.c_str());
  }
  if (url_.empty()) {
    if (!is_one_of(get_env("TWINE_REPOSITORY"), {"", "pypi"})) named_by_ = "twine";
    if (is_any_set({"UV_PUBLISH_INDEX"}) && (named_by_.empty() || settings.tool != "twine")) {
      named_by_ = "uv";
    }
    if (named_by_.empty()) url_ = uv_publish_url(root_);
  }
  for (const char* name :
       {"UV_PUBLISH_TOKEN", "UV_PUBLISH_PASSWORD", "TWINE_PASSWORD",
        "ACTIONS_ID_TOKEN_REQUEST_TOKEN", "PYPI_ID_TOKEN", "TESTPYPI_ID_TOKEN"}) {
    token_from({name});
  }
}

bool Uploader::has_credentials(const std::string& tool) const {
  if (tool == "uv") {
    return is_any_set({"UV_PUBLISH_TOKEN", "UV_PUBLISH_PASSWORD", "UV_KEYRING_PROVIDER"}) ||
           hide_secrets(url_).find("***@") != std::string::npos;
  }
  return is_any_set({"TWINE_PASSWORD"}) || is_file(fs::path(get_env("HOME")) / ".pypirc");
}

void Uploader::sign_in() {
  if (!settings_.tool.empty() && !named_by_.empty() && settings_.tool != named_by_) {
    throw InputError(
        fmt::format("the index is named for {}, but `tool` is {}", named_by_, settings_.tool),
        "set `upload-url` in [tool.kernmill.publish.pypi]");
  }
  const std::string wanted = settings_.tool.empty() ? named_by_ : settings_.tool;
  Strings tools = wanted.empty() ? Strings{"uv", "twine"} : Strings{wanted};
  const std::string choice = join(tools, " or ");
  std::erase_if(tools, [](const std::string& tool) { return find_program(tool).empty(); });
  if (tools.empty()) {
    throw Error(fmt::format("uploads to PyPI need {}, which is not on PATH", choice),
                fmt::format("run `pip install {}`", wanted.empty() ? "uv" : wanted));
  }
  const auto ready = std::ranges::find_if(tools, [&](const auto& t) { return has_credentials(t); });
  tool_ = ready == tools.end() ? tools[0] : *ready;
  const bool trusted = is_any_set({"ACTIONS_ID_TOKEN_REQUEST_TOKEN", "PYPI_ID_TOKEN",
                                   "TESTPYPI_ID_TOKEN", "BUILDKITE", "CIRCLECI"});
  if (ready == tools.end() && !trusted && settings_.check_token) {
    throw Error("there is no token for PyPI",
                fmt::format("set {}, or give the job `id-token: write` for Trusted Publishing; if "
                            "{} has its credentials elsewhere, set `check-token = false`",
                            tool_ == "uv" ? "UV_PUBLISH_TOKEN" : "TWINE_PASSWORD", tool_));
  }
}

std::optional<std::string> Uploader::upload(const fs::path& file) const {
  const bool uv = tool_ == "uv";
  Command command{.argv = uv ? Strings{"uv", "publish", "--no-progress"}
                             : Strings{"twine", "--no-color", "upload", "--non-interactive",
                                       "--disable-progress-bar"},
                  .env = current_environment(),
                  .cwd = root_};
  // Both take their arguments for patterns.
  std::string pattern;
  for (const char c : fs::absolute(file).string()) {
    pattern += has("[*?", {&c, 1}) ? fmt::format("[{}]", c) : std::string(1, c);
  }
  command.argv.push_back(pattern);
  Environment& env = *command.env;
  env["NO_COLOR"] = "1";
  // twine would wrap a token over two lines, where it could not be masked.
  env["COLUMNS"] = "10000";
  if (!url_.empty()) {
    env.erase("UV_PUBLISH_INDEX");
    env[uv ? "UV_PUBLISH_URL" : "TWINE_REPOSITORY_URL"] = url_;
  }
  if (uv) env["UV_NO_WRAP"] = "1";
  const Exit exit = run(command);
  if (exit.ok()) return std::nullopt;
  return without_secrets(exit.output);
}

void PyPI::check_rules(const DistFile& file) const {
  const std::string version = file.wheel ? file.wheel->version.str() : file.release;
  if (has(version, "+")) {
    throw Error(fmt::format("PyPI refuses the local version {} of {}", version, file.name),
                "release a version without `+`, or leave PyPI out of this release");
  }
  for (const std::string& platform : file.wheel ? file.wheel->platform : Strings{}) {
    if (!platform.starts_with("linux_")) continue;
    throw Error(fmt::format("PyPI refuses the platform {} of {}", platform, file.name),
                "build with the pinned toolchain, for a manylinux tag");
  }
  for (const Finding& finding : file.pypi_findings) {
    if (finding.code == "pypi-size") continue;
    Strings rows{fmt::format("{} {}",
                             finding.file.empty() ? file.name : finding.file + " in " + file.name,
                             finding.message)};
    for (const std::string& evidence : finding.evidence) rows.push_back(printable(evidence));
    throw Error(join(rows, "\n  "), finding.fix);
  }
}

void PyPI::check() {
  if (shipment_.name.empty()) {
    throw InputError("an upload to PyPI is for one version of one project, and these are several",
                     "name the project's folder, or a folder with the files of one release");
  }
  files_ = choose_files(shipment_, settings_.variants, settings_.sdist, "the variant for PyPI");
  for (const DistFile* file : files_) {
    if (settings_.pypi_rules) check_rules(*file);
    const uint64_t limit =
        settings_.max_size.value_or(settings_.pypi_rules ? kPyPIFileLimit : UINT64_MAX);
    if (file->size <= limit) continue;
    throw Error(fmt::format("{} has {}, over PyPI's limit of {}", file->name,
                            format_size(file->size), format_size(limit)),
                "build for fewer archs, or have the limit raised and set `max-size` in "
                "[tool.kernmill.publish.pypi]");
  }
  // A wheel for all platforms competes on each.
  auto rivals = variants_by_platform(files_);
  const Strings everywhere = rivals[""];
  for (auto& [platform, own] : rivals) append_new(own, everywhere);
  const auto mixed =
      std::ranges::find_if(rivals, [](const auto& platform) { return platform.second.size() > 1; });
  const Strings variants = mixed == rivals.end() ? variants_of(files_) : mixed->second;
  // Also when this run has only one of the variants: the first to arrive would take the names.
  if (settings_.variants.size() != 1 && ((shipment_.names_collide && settings_.variants.empty()) ||
                                         (mixed != rivals.end() && settings_.pypi_rules))) {
    throw InputError(
        "PyPI holds one variant of a release, and the matrix has several",
        fmt::format(
            "set `variant = \"{}\"` in [tool.kernmill.publish.pypi], or pass --pypi-variant",
            variants.empty() ? "cu130" : variants.back()));
  }
  files_ = group_files(
               files_, [](const std::string&) { return "PyPI"; },
               "name the variant in full, with its Torch")
               .at("PyPI");
  // The first file of a version gives PyPI its metadata, and only a wheel has all of it.
  std::ranges::stable_sort(files_, {}, [](const DistFile* file) { return !file->wheel; });
}

std::string PyPI::index_url() const {
  if (!settings_.index_url.empty()) return settings_.index_url;
  if (std::string url = get_env("UV_PUBLISH_CHECK_URL"); !url.empty()) return url;
  if (uploader_.aims_at_pypi()) return pips_default_index();
  std::string url = without_final_slash(uploader_.url());
  if (url.empty()) return {};
  if (constexpr std::string_view kLegacy = "/legacy"; url.ends_with(kLegacy)) {
    url = replace_all(url.substr(0, url.size() - kLegacy.size()), "://upload.", "://");
  }
  return url + "/simple";
}

std::optional<PyPI::Listing> PyPI::list() const {
  try {
    if (page_.empty()) throw Error("its address is not known");
    Service index("the index", page_, "", "");
    index.headers = {{"Accept", "application/vnd.pypi.simple.v1+json, text/html;q=0.5"},
                     {"Cache-Control", "no-cache"}};
    http::Request request = index.request("GET", page_);
    // Some servers redirect to PyPI for a project that they do not have.
    request.follow_redirects = false;
    request.retries.attempts = 3;
    http::Response response = index.send(request);
    const std::string moved = http::resolve_url(page_, response.header("location"));
    if (response.status / 100 == 3 && http::origin(moved) == http::origin(page_)) {
      request.url = moved;
      response = index.send(request);
    }
    Listing listing;
    if (response.status == 404 || response.status / 100 == 3) return listing;
    if (!response.ok()) index.refused(request, response);
    for (const PageLink& link : links_of(response)) {
      const auto file = DistFile::named(link.name);
      if (!file || file->release != files_[0]->release) continue;
      const auto time = link.attributes.find("data-upload-time");
      if (time != link.attributes.end() && !time->second.empty() &&
          (listing.first_upload.empty() || time->second < listing.first_upload)) {
        listing.first_upload = time->second;
      }
      if (std::ranges::find(files_, link.name, &DistFile::name) == files_.end()) continue;
      std::string& digest = listing.sha256[link.name] = link.sha256();
      if (!digest.empty()) continue;
      Sha256 hash;
      http::Request download = index.request("GET", http::resolve_url(response.url, link.href));
      download.headers.clear();
      download.on_data = [&](std::string_view piece) { hash.update(piece); };
      index.expect(download, link.name);
      digest = hash.finish();
    }
    return listing;
  } catch (const Error& error) {
    console::warning(
        fmt::format("cannot tell which files PyPI has already; `index-url` names "
                    "where they are listed: {}",
                    error.what()));
    return std::nullopt;
  }
}

void PyPI::plan(bool online) {
  const auto chosen = variants_by_platform(files_);
  for (const auto& [platform, variants] :
       variants_by_platform(choose_files(shipment_, {}, false, ""))) {
    if (platform.empty() || chosen.contains(platform)) continue;
    console::warning(fmt::format("PyPI gets no wheel for {}, unless `variant` also lists {}",
                                 platform, join(variants, " or ")));
  }
  if (const std::string index = online ? index_url() : ""; !index.empty()) {
    page_ = fmt::format("{}/{}/", without_final_slash(index), files_[0]->project);
  }
  const Listing listing = (online ? list() : std::nullopt).value_or(Listing());
  Place place{uploader_.url().empty() ? "PyPI" : scrub(uploader_.url()), scrub(page_)};
  Strings conflicts;
  for (const DistFile* file : files_) {
    const auto listed = listing.sha256.find(file->name);
    const bool is_new = listed == listing.sha256.end();
    const bool equal = !is_new && listed->second == file->sha256;
    if (!equal) pending_.push_back(file);
    if (!equal && !is_new) conflicts.push_back(file->name);
    place.changes.push_back({equal    ? "keep"
                             : is_new ? "upload"
                                      : "replace",
                             file->name, file->size});
  }
  if (settings_.pypi_rules && !conflicts.empty()) {
    throw Error(fmt::format("{} already has different bytes under:\n  {}", place.name,
                            join(conflicts, "\n  ")),
                "give the release a new version: PyPI never lets a name be used again, even with "
                "--clobber");
  }
  if (!clobber_) refuse_to_replace(place.name, conflicts);
  if (settings_.pypi_rules && !pending_.empty() && !listing.first_upload.empty() &&
      listing.first_upload < days_ago(kDaysToAddFiles)) {
    throw Error(fmt::format("PyPI takes no new files for {}, which is over {} days old",
                            files_[0]->stem(), kDaysToAddFiles),
                "give the release a new version");
  }
  place.facts.set("tool", text_or_null(uploader_.tool()));
  places.push_back(std::move(place));
}

void PyPI::send() {
  // One at a time, which keeps their order and gives each a fresh Trusted Publishing token.
  for (const DistFile* file : pending_) {
    console::status({fmt::format("{:>10}  {}", format_size(file->size), file->name)});
    const auto complaint = uploader_.upload(file->path);
    console::status({});
    // The file may have arrived although its answer did not.
    if (complaint && list().value_or(Listing()).sha256[file->name] != file->sha256) {
      throw Error(
          fmt::format("{} could not upload {}:\n{}", uploader_.tool(), file->name, *complaint),
          "remove the cause and run the same command again: it goes on where it stopped");
    }
    console::print(fmt::format("{}: uploaded {}", places[0].name, file->name));
  }
}

}  // namespace km
