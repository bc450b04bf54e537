#include "loader/metadata.hpp"

#include "base/digest.hpp"
#include "base/glob.hpp"
#include "base/hash.hpp"
#include "base/utf8.hpp"
#include "formats/document.hpp"
#include "formats/hub_digests.hpp"
#include "formats/kernel_name.hpp"
#include "formats/wheel_layout.hpp"
#include "loader/failure.hpp"
#include "loader/request.hpp"

namespace km::loader {
namespace {

constexpr uint64_t kLargestMetadata = uint64_t{16} << 20;
constexpr const char* kRebuild = "build or download the kernel again";

Digests read_digest_table(const Value& table) {
  Digests digests{.algorithm = table.find("algorithm").choice({"sha256", "sha512"})};
  for (const Value& file : table.require("files", "{}").entries()) {
    if (const std::string_view problem = member_path_problem(file.key()); !problem.empty())
      table.fail(fmt::format("lists {}, which {}", printable(file.key()), problem), "");
    digests.files[file.key()] = file.string();
  }
  return digests;
}

KernelMetadata read_fields(const Value& document) {
  KernelMetadata metadata{.name = document.find("name").string(),
                          .id = document.find("id").string(),
                          .backend = document.find("backend").find("type").string_or("")};
  if (!is_kernel_name(metadata.name)) document.find("name").fail("is not a kernel's name", "");
  if (metadata.id.empty() || !std::ranges::all_of(metadata.id, is_word_char))
    document.find("id").fail("must be an identifier", "");
  if (const Value version = document.find("version")) metadata.version = version.integer();
  for (const std::string& text : document.find("backend").find("archs").strings()) {
    // As in the stock client, a spelling from a later builder is passed over.
    const auto arch = Arch::parse(text);
    if (arch && metadata.backend == "cuda") metadata.archs.push_back(*arch);
  }
  if (const Value digest = document.find("digest")) metadata.digests = read_digest_table(digest);
  for (const Value& item : document.find("kernel-depends").items())
    metadata.dependencies.push_back(read_dependency(item));
  return metadata;
}

}  // namespace

Dependency read_dependency(const Value& table) {
  Dependency dependency{.repository = table.find("repo-id").string()};
  if (!is_repository_id(dependency.repository))
    table.find("repo-id").fail("is not a repository", "write it as owner/name");
  if (const Value version = table.find("version")) {
    dependency.version = version.integer();
  } else {
    dependency.revision = table.find("revision").string();
  }
  return dependency;
}

KernelMetadata parse_kernel_metadata(std::string_view text, const std::string& name) {
  try {
    return read_fields(parse_json(decode_text(text), name));
  } catch (const Error& error) {
    throw Failure(KERNMILL_UNVERIFIED, printable(error.what(), 2000), kRebuild);
  }
}

KernelMetadata read_kernel_metadata(const fs::path& file) {
  if (!is_file(file)) throw Failure(KERNMILL_UNVERIFIED, file.string() + " is missing", kRebuild);
  if (fs::file_size(file) > kLargestMetadata) {
    throw Failure(KERNMILL_UNVERIFIED,
                  fmt::format("{} is over {}", file.string(), format_size(kLargestMetadata)),
                  kRebuild);
  }
  return parse_kernel_metadata(read_file(file), file.string());
}

Strings kernel_files(const fs::path& dir) {
  Strings files = list_files(dir, [](const fs::path& folder) { return !leads_back(folder); });
  std::erase_if(files, is_bytecode);
  return files;
}

void refuse_faults(const fs::path& dir, const Strings& faults, const std::string& hint) {
  constexpr size_t kShown = 10;
  if (faults.empty()) return;
  std::string message = dir.string() + " fails verification:";
  for (size_t i = 0; i < std::min(faults.size(), kShown); ++i)
    message += "\n  " + printable(faults[i]);
  if (faults.size() > kShown) message += fmt::format("\n  and {} more", faults.size() - kShown);
  throw Failure(KERNMILL_UNVERIFIED, message, hint);
}

void verify_digests(const fs::path& dir, const Strings& files, const Digests& digests,
                    const std::string& hint) {
  const auto digest_of = [&](const std::string& file) {
    const std::string hex = digest_file(digests.algorithm, dir / file);
    if (hex.empty()) throw_errno("read", dir / file);
    return hex_to_base64(hex);
  };
  refuse_faults(dir, digest_faults(digests.files, files, digest_of), hint);
}

}  // namespace km::loader
