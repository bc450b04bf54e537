#include "package/receipt.hpp"

#include "base/archive.hpp"
#include "base/error.hpp"
#include "base/hash.hpp"
#include "formats/variant.hpp"

namespace km {
namespace {

// CMake writes an empty string for what does not apply.
std::optional<Version> version_if_set(const Value& value) {
  return value.string_or("").empty() ? std::nullopt : std::optional(value.version());
}

ReceiptBinary read_receipt_binary(const Value& entry, const fs::path& dir) {
  const std::string path = entry.find("path").string();
  if (!stays_inside(path) || !has(path, "/"))
    entry.find("path").fail("is not in a folder beside it", "install the build again");
  ReceiptBinary binary{entry.find("target").string(), dir / path, path.substr(path.find('/') + 1),
                       entry.find("sha256").string()};
  if (sha256_file(binary.file) == binary.sha256) return binary;
  throw InputError(fmt::format("{} is {}", display_path(binary.file),
                               is_file(binary.file) ? "not the file that was built" : "missing"),
                   "copy all that `cmake --install` gave, and change nothing in it");
}

Receipt read_receipt(const fs::path& file) {
  Value document;
  try {
    document = read_json(file);
  } catch (const Error& error) {
    throw InputError(error.what(), "install the build again");
  }
  require_format_1(document);
  Receipt receipt{.file = file,
                  .project = document.find("project").string(),
                  .sources = document.find("sources").string(),
                  .os = document.find("os").choice({"linux", "windows", "darwin"}),
                  .cpu = document.find("cpu").choice(known_cpus()),
                  .backend = document.find("backend").choice(known_backends()),
                  .compute = version_if_set(document.find("compute")),
                  .torch = version_if_set(document.find("torch")),
                  .tvm_ffi = version_if_set(document.find("tvm-ffi")),
                  .python = PythonVersion::parse(document.find("python").string_or("")),
                  .compiler = document.find("compiler").string()};
  if (receipt.os == "darwin") receipt.macos = document.find("macos").version();
  if (receipt.backend == "cuda") {
    receipt.compute = document.find("compute").version();
    receipt.archs = merge_archs(document.find("archs").archs());
  }
  for (const Value& entry : document.find("skipped").entries())
    receipt.skipped[entry.key()] = entry.string();
  for (const Value& entry : document.find("binaries").items())
    receipt.binaries.push_back(read_receipt_binary(entry, file.parent_path()));
  if (receipt.binaries.empty()) document.find("binaries").fail("is empty", "install it again");
  return receipt;
}

}  // namespace

std::string Receipt::wheel_platform() const {
  const bool arm = cpu == "aarch64";
  if (os == "windows") return arm ? "win_arm64" : "win_amd64";
  if (!macos) return {};
  // From 11 on, installers know only whole versions.
  const bool whole = macos->major() > 10;
  return fmt::format("macosx_{}_{}_{}", macos->major() + (whole && macos->minor() > 0 ? 1 : 0),
                     whole ? 0 : macos->minor(), arm ? "arm64" : cpu);
}

std::vector<Receipt> read_receipts(const fs::path& dir) {
  const auto enter = [&](const fs::path& inner) {
    const fs::path way = inner.lexically_relative(dir);
    return std::distance(way.begin(), way.end()) <= 2 && !is_file(inner / "metadata.json");
  };
  std::vector<Receipt> receipts;
  for (const std::string& name : list_files(dir, enter)) {
    if (name.ends_with(".built.json")) receipts.push_back(read_receipt(dir / name));
  }
  if (!receipts.empty()) return receipts;
  throw InputError(fmt::format("there is no *.built.json in {}", display_path(dir)),
                   "name the prefix that an export was installed to: see docs/export.md");
}

}  // namespace km
