// A wheel is unpacked once, and its copy is held to the wheel's RECORD on every load.
#include <set>

#include "base/hash.hpp"
#include "base/locks.hpp"
#include "base/machine.hpp"
#include "base/utf8.hpp"
#include "base/zip_reader.hpp"
#include "hub/metadata.hpp"
#include "loader/failure.hpp"
#include "loader/source.hpp"
#include "pypack/pep508.hpp"
#include "pypack/unstated.hpp"
#include "pypack/wheel_layout.hpp"
#include "pypack/wheel_record.hpp"

namespace km::loader {
namespace {

constexpr const char* kGetWheelAgain = "build or download the wheel again";

class Wheel {
 public:
  explicit Wheel(const fs::path& path) : zip_(path) {
    const Strings folders = top_folders(zip_.members(), ".dist-info");
    if (folders.size() != 1) refuse("does not have exactly one .dist-info folder");
    info_ = folders[0];
    std::vector<std::string_view> names;
    for (const ZipMember& member : zip_.members()) {
      std::string_view name = member.name;
      if (member.is_folder()) name.remove_suffix(1);
      if (const std::string_view problem = member_path_problem(name); !problem.empty())
        refuse(fmt::format("has a member, {}, that {}", printable(name), problem));
      if (!member.is_folder()) names.push_back(name);
    }
    if (const Strings twice = clashing_paths(names); !twice.empty())
      refuse(fmt::format("has {} twice", printable(twice[0])));
  }

  CoreMetadata core_metadata() const {
    return with_unstated_requirements(
        CoreMetadata::parse(read(info_ + "/METADATA", kMaxMetadataSize)), zip_);
  }

  // That of the Hub kernel that it was made from, if any. RECORD stands in for its digests.
  std::optional<KernelMetadata> hub_metadata() const {
    for (const ZipMember& member : zip_.members()) {
      const Strings parts = split(member.name, "/");
      if (parts.size() != 2 || parts[1] != "_ops.py") continue;
      const std::string file = parts[0] + "/metadata.json";
      if (zip_.find(file) != nullptr)
        return parse_kernel_metadata(read(file, kMaxMetadataSize), zip_.path() / file);
    }
    return std::nullopt;
  }

  Contents install() const {
    const std::string record = read(info_ + "/RECORD", kMaxRecordSize);
    Strings identity{record};
    for (const ZipMember& member : zip_.members())
      identity.push_back(fmt::format("{} {} {}", member.name, member.size, member.crc));
    const fs::path parent = storage_dir("KERNMILL_WHEEL_CACHE", "wheels") / "v1";
    const fs::path dir = parent / sha256_parts(identity).substr(0, 32);
    if (!is_dir(dir)) {
      const ScratchDir scratch(parent);
      unpack(scratch.path() / "wheel");
      verify(scratch.path() / "wheel", record, zip_.path(), kGetWheelAgain);
      // Another process may have been quicker.
      if (rename((scratch.path() / "wheel").c_str(), dir.c_str()) != 0 && !is_dir(dir))
        throw_errno("create", dir);
    }
    return {dir, verify(dir, record, dir, "remove that folder, to have the wheel unpacked again"),
            true};
  }

 private:
  [[noreturn]] void refuse(std::string_view problem) const {
    throw Failure(KERNMILL_UNVERIFIED, fmt::format("{} {}", zip_.path().string(), problem),
                  kGetWheelAgain);
  }

  std::string read(const std::string& name, uint64_t limit) const {
    const ZipMember* member = zip_.find(name);
    if (member == nullptr) refuse("has no " + printable(name));
    return zip_.read_small(*member, limit);
  }

  void unpack(const fs::path& dir) const {
    for (const ZipMember& member : zip_.members()) {
      if (member.is_folder() || is_bytecode(member.name)) continue;
      AtomicFile file(dir / member.name);
      zip_.read(member, [&](std::string_view piece) { file.write(piece); });
      file.commit();
    }
  }

  // Returns the files.
  Strings verify(const fs::path& dir, const std::string& record, const fs::path& shown,
                 const std::string& hint) const {
    const auto unhashed = [&](const std::string& path) {
      return path == info_ + "/RECORD" || is_record_signature(path, info_);
    };
    std::map<std::string, std::string> expected;
    RecordParser parser([&](const RecordRow& row) {
      if (!unhashed(row.path)) expected[row.path] = row.hash;
    });
    try {
      parser.feed(record);
      parser.finish();
    } catch (const Error& error) {
      refuse(fmt::format("has a damaged RECORD: {}", error.what()));
    }
    const auto digest_of = [&](const std::string& file) -> std::string {
      const std::string algorithm = expected.at(file).substr(0, expected.at(file).find('='));
      if (!is_one_of(algorithm, {"sha256", "sha384", "sha512"})) return "none";
      const std::string hash = record_hash(digest_file(algorithm, dir / file));
      return algorithm + hash.substr(hash.find('='));
    };
    Strings files = kernel_files(dir);
    std::erase_if(files, unhashed);
    refuse_faults(shown, digest_faults(expected, files, digest_of), hint);
    return files;
  }

  ZipReader zip_;
  std::string info_;
};

Candidate wheel_candidate(const fs::path& path, const WheelName& name, const fs::path& top) {
  const Wheel wheel(path);
  Candidate candidate{.name = path.lexically_relative(top),
                      .claims = wheel_claims(name, wheel.core_metadata())};
  const KernelMetadata metadata = wheel.hub_metadata().value_or(KernelMetadata{.name = name.name});
  Claims folder;
  read_wheel_folder(path.parent_path().filename(), folder);
  Claims& claims = candidate.claims;
  if (claims.backend.empty()) claims.backend = metadata.backend;
  if (claims.backend.empty()) claims.backend = folder.backend;
  if (claims.backend == folder.backend && !claims.cuda) claims.cuda = folder.cuda;
  candidate.metadata = [=] { return metadata; };
  candidate.install = [=](const KernelMetadata&) { return Wheel(path).install(); };
  return candidate;
}

}  // namespace

std::vector<Candidate> wheel_candidates(const std::vector<fs::path>& paths, const fs::path& top) {
  std::vector<Candidate> candidates;
  std::vector<PyVersion> versions;
  std::set<std::string> projects;
  for (const fs::path& path : paths) {
    const auto name = WheelName::parse(path.filename().native());
    if (!name) {
      throw InputError(path.string() + " is not named as a wheel is",
                       "keep the name that it was built with");
    }
    projects.insert(canonical_name(name->name));
    if (projects.size() > 1) {
      throw InputError(fmt::format("{} holds wheels of both {} and {}", top.string(),
                                   *projects.begin(), *projects.rbegin()),
                       "name one wheel");
    }
    versions.push_back(name->version.without_local());
    candidates.push_back(wheel_candidate(path, *name, top));
  }
  // The newest release first.
  for (size_t i = 0; i < candidates.size(); ++i) {
    candidates[i].tier = static_cast<int>(std::ranges::count_if(
        versions, [&](const PyVersion& other) { return other > versions[i]; }));
  }
  return candidates;
}

}  // namespace km::loader
