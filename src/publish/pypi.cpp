#include "publish/pypi.hpp"

#include <array>
#include <ctime>

#include "base/console.hpp"
#include "base/hash.hpp"
#include "base/process.hpp"
#include "base/utf8.hpp"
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

}  // namespace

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
  const std::string& variant = settings_.variant;
  files_ = choose_files(shipment_, variant.empty() ? Strings{} : Strings{variant}, settings_.sdist,
                        "the variant for PyPI");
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
  // Also when this run has only one of the variants: the first to arrive would take the names.
  const Strings variants = variants_of(files_);
  if (variant.empty() &&
      (shipment_.names_collide || (variants.size() > 1 && settings_.pypi_rules))) {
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
