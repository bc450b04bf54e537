#include "loader/failure.hpp"
#include "loader/source.hpp"
#include "pypack/wheel_layout.hpp"

namespace km::loader {
namespace {

Candidate read_from(Candidate candidate, const fs::path& dir) {
  candidate.metadata = [=] { return read_kernel_metadata(dir / "metadata.json"); };
  candidate.install = [=](const KernelMetadata& metadata) {
    Contents contents{dir, kernel_files(dir), metadata.digests.has_value()};
    if (metadata.digests) {
      verify_digests(dir, contents.files, *metadata.digests,
                     "build or copy the kernel again, and change nothing in it afterwards");
    }
    return contents;
  };
  return candidate;
}

// The caller's own name for it may be that of a link.
Candidate sole_variant(const fs::path& dir) {
  auto candidate = variant_candidate(dir.filename());
  if (!candidate) candidate = variant_candidate(fs::canonical(dir).filename());
  if (!candidate) {
    candidate = {.name = dir.filename(),
                 .claims = {.backend = read_kernel_metadata(dir / "metadata.json").backend}};
  }
  candidate->sole = true;
  return read_from(*candidate, dir);
}

// In it, or one folder down, where `kernmill wheel` puts those of equal name.
std::vector<fs::path> wheels_in(const fs::path& top) {
  std::vector<fs::path> wheels;
  for (const std::string& name : folder_entries(top)) {
    if (is_wheel(top / name)) wheels.push_back(top / name);
    if (name == kVariantsFolder) continue;
    for (const std::string& inner : folder_entries(top / name)) {
      if (is_wheel(top / name / inner)) wheels.push_back(top / name / inner);
    }
  }
  return wheels;
}

}  // namespace

std::optional<Candidate> variant_candidate(const std::string& name) {
  const auto claims = variant_claims(name);
  if (!claims) return std::nullopt;
  return Candidate{.name = name, .claims = *claims};
}

Source open_path(const fs::path& path) {
  std::error_code ignored;
  if (!fs::exists(path, ignored)) {
    throw Failure(KERNMILL_NOT_FOUND, path.string() + " does not exist",
                  "name a build folder, a variant, a wheel, or a repository and its version");
  }
  // A link followed by `..` does not cancel out.
  fs::path top =
      has(path.native(), "..") ? fs::canonical(path) : fs::absolute(path).lexically_normal();
  if (!top.has_filename()) top = top.parent_path();
  Source source{.title = path.string()};
  std::vector<Candidate>& found = source.candidates;
  if (is_wheel(top)) {
    found = wheel_candidates({top}, top.parent_path());
    found.at(0).sole = true;
    return source;
  }
  for (const fs::path& parent : {top, top / "build"}) {
    for (const std::string& name : folder_entries(parent)) {
      auto candidate = variant_candidate(name);
      if (!candidate || !is_dir(parent / name)) continue;
      candidate->tier = parent == top ? 0 : 1;
      found.push_back(read_from(*candidate, parent / name));
    }
  }
  if (found.empty() && is_file(top / "metadata.json")) found = {sole_variant(top)};
  if (found.empty()) found = wheel_candidates(wheels_in(top), top);
  if (found.empty()) {
    throw Failure(KERNMILL_NOT_FOUND, path.string() + " holds no variant and no wheel",
                  "a variant is a folder with a metadata.json, as `kernmill build` makes them");
  }
  return source;
}

}  // namespace km::loader
