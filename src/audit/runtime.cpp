#include "audit/runtime.hpp"

#include <mutex>

#include "audit/known_libraries.hpp"
#include "base/machine.hpp"
#include "objects/elf.hpp"

namespace km {
namespace {

// `cuda: Optional[str] = '13.0'`
std::optional<Version> cuda_in_version_py(const fs::path& file) {
  const std::string text = try_read_file(file).value_or("");
  for (const std::string_view line : lines(text)) {
    const Strings parts = split(line, "'\"");
    if (line.starts_with("cuda") && parts.size() > 1) return Version::parse(parts[1]);
  }
  return std::nullopt;
}

}  // namespace

const ExportedNames& ExportedNames::of(const fs::path& library_or_list) {
  static std::mutex mutex;
  static std::map<fs::path, std::unique_ptr<ExportedNames>> all;
  const std::lock_guard lock(mutex);
  auto& known = all[library_or_list];
  if (known) return *known;
  auto names = std::make_unique<ExportedNames>();
  if (library_or_list.extension() == ".txt") {
    names->text_ = names->list_.emplace(library_or_list).bytes();
    names->needed_ = split(read_file(fs::path(library_or_list).replace_extension(".needs")), "\n");
  } else {
    const MappedFile file(library_or_list);
    std::vector<std::string_view> exports;
    names->needed_ = parse_elf(file.bytes(), library_or_list, [&](std::string_view name) {
                       exports.push_back(name);
                     }).needed;
    std::ranges::sort(exports);
    for (const std::string_view name : exports) names->own_.append(name).push_back('\n');
    names->text_ = names->own_;
  }
  return *(known = std::move(names));
}

std::string_view ExportedNames::line_at(size_t offset) const {
  if (offset >= text_.size()) return {};
  return text_.substr(offset, text_.find('\n', offset) - offset);
}

size_t ExportedNames::lower_bound(std::string_view name) const {
  size_t low = 0;
  for (size_t high = text_.size(); low < high;) {
    const size_t middle = low + (high - low) / 2;
    const size_t start = middle == 0 ? 0 : text_.rfind('\n', middle - 1) + 1;
    if (const std::string_view line = line_at(start); line < name) {
      low = start + line.size() + 1;
    } else {
      high = start;
    }
  }
  return low;
}

bool ExportedNames::has(std::string_view name) const {
  return !name.empty() && line_at(lower_bound(name)) == name;
}

Strings ExportedNames::starting_with(std::string_view prefix, size_t most) const {
  Strings names;
  for (size_t at = lower_bound(prefix);
       names.size() < most && at < text_.size() && line_at(at).starts_with(prefix);)
    at += names.emplace_back(line_at(at)).size() + 1;
  return names;
}

void Runtime::add_folder(const fs::path& dir, const std::function<bool(std::string_view)>& wanted) {
  for (const std::string& name : list_files(dir, [](const fs::path&) { return false; })) {
    if (has_any(name, {".so", ".dll"}) && !name.ends_with(".needs") && !has(name, ".alt.") &&
        wanted(name))
      libraries.emplace(
          library_stem(name.ends_with(".txt") ? name.substr(0, name.size() - 4) : name),
          dir / name);
  }
}

void Runtime::add_torch(const fs::path& dir, const Version& version) {
  torch = version;
  torch_cuda = cuda_in_version_py(dir / "version.py");
  add_folder(dir / "lib", [](std::string_view) { return true; });
}

void Runtime::add_tvm_ffi(const fs::path& dir, const Version& version) {
  tvm_ffi = version;
  add_folder(dir / "lib", [](std::string_view) { return true; });
}

void Runtime::add_cuda(const fs::path& dir, const Version& version) {
  cuda = version;
  const auto known = [](std::string_view name) { return known_library(name) != nullptr; };
  // The stubs have the same exports, and are a thousandth of the size.
  add_folder(dir / "stubs", known);
  add_folder(dir, known);
}

const ExportedNames* Runtime::find(std::string_view file_name) const {
  const auto found = libraries.find(library_stem(file_name));
  return found == libraries.end() ? nullptr : &ExportedNames::of(found->second);
}

StringAbi Runtime::torch_string_abi() const {
  const ExportedNames* c10 = torch ? find("libc10.so") : nullptr;
  if (c10 == nullptr) return StringAbi::unknown;
  for (const std::string& name : c10->starting_with("_ZN3c106detail14torchCheckFail", 4)) {
    if (string_abi_of(name) != StringAbi::unknown) return string_abi_of(name);
  }
  return StringAbi::unknown;
}

std::string Runtime::torch_title() const {
  return fmt::format("Torch {}+{}", torch.value().str(),
                     torch_cuda ? "cu" + torch_cuda->compact() : "cpu");
}

Strings Runtime::titles() const {
  Strings all;
  if (torch) all.push_back(torch_title());
  if (tvm_ffi) all.push_back("TVM-FFI " + tvm_ffi->str());
  if (cuda) all.push_back("CUDA " + cuda->str());
  return all;
}

fs::path find_system_library(const std::string& name) {
  const std::string triple = host_cpu() + "-linux-gnu";
  for (const std::string& dir :
       Strings{"/lib/" + triple, "/usr/lib/" + triple, "/lib64", "/usr/lib64", "/usr/lib"}) {
    if (is_file(fs::path(dir) / name)) return fs::path(dir) / name;
  }
  return {};
}

bool system_exports(std::string_view symbol, bool cxx) {
  static const auto libraries = [] {
    std::vector<std::pair<bool, const ExportedNames*>> all;
    for (const std::string name :
         {"libc.so.6", "libm.so.6", "libpthread.so.0", "libdl.so.2", "librt.so.1", "libutil.so.1",
          "ld-linux-x86-64.so.2", "ld-linux-aarch64.so.1", "libgcc_s.so.1", "libstdc++.so.6"}) {
      if (const fs::path path = find_system_library(name); !path.empty())
        all.emplace_back(has_any(name, {"gcc", "++"}), &ExportedNames::of(path));
    }
    return all;
  }();
  return std::ranges::any_of(libraries, [&](const auto& library) {
    return (cxx || !library.first) && library.second->has(symbol);
  });
}

}  // namespace km
