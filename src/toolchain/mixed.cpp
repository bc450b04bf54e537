#include "toolchain/mixed.hpp"

#include "base/hash.hpp"
#include "base/locks.hpp"

namespace km {
namespace {

// Those that hold a replaced tool, and those that nvcc leaves again by `..` or by a link.
bool must_be_own_folder(const fs::path& inner) {
  return is_one_of(inner.native(), {"bin", "nvvm", "targets"}) || inner.parent_path() == "targets";
}

// The links are relative to where the folder will be, so that KERNMILL_HOME can be moved.
void link_entries(const fs::path& inner, const Tree& base, const Tree& newer, const Tree& mixed,
                  const fs::path& work) {
  make_dirs(work / inner);
  for (const auto& entry : fs::directory_iterator(base.dir / inner)) {
    const fs::path name = inner / entry.path().filename();
    if (entry.is_symlink()) {
      fs::copy_symlink(entry.path(), work / name);
    } else if (must_be_own_folder(name)) {
      link_entries(name, base, newer, mixed, work);
    } else {
      const bool replaced = is_one_of(name.native(), {"bin/ptxas", "bin/nvlink", "nvvm/bin"});
      const fs::path target = (replaced ? newer : base).dir / name;
      fs::create_symlink(target.lexically_relative(mixed.dir / inner), work / name);
    }
  }
}

Tree mix(const Tree& base, const char* part, const Tree& other,
         const std::function<void(const Tree& mixed, const fs::path& work)>& fill) {
  const fs::path parent = fs::path(base.dir).parent_path() / ".mixed";
  const std::string seal = sha256_parts({base.seal, other.seal});
  Tree mixed{fmt::format("{}+{}-of-{}", base.name, part, other.name), parent / seal.substr(0, 12),
             seal};
  if (is_dir(mixed.dir)) return mixed;
  const ScratchDir scratch(parent);
  fill(mixed, scratch.path() / "new");
  // Another process may have made the same meanwhile.
  std::error_code ignored;
  fs::rename(scratch.path() / "new", mixed.dir, ignored);
  if (!is_dir(mixed.dir)) throw_errno("make", mixed.dir);
  return mixed;
}

}  // namespace

Tree mixed_toolkit(const Tree& base, const Tree& newer) {
  return mix(base, "ptxas", newer, [&](const Tree& mixed, const fs::path& work) {
    link_entries("", base, newer, mixed, work);
  });
}

std::string cuda_donor(const Table& table, const Version& torch, const std::string& cpu) {
  const auto series = table.torch.find(torch.series());
  if (series == table.torch.end()) return {};
  const Strings& cpus = series->second.cuda_cpus;
  return cpus.empty() || contains(cpus, cpu) ? "" : cpus[0];
}

Tree torch_with_cuda(const Tree& base, const Tree& donor) {
  return mix(base, "cuda", donor, [&](const Tree& /*mixed*/, const fs::path& work) {
    using enum fs::copy_options;
    make_dirs(work);
    fs::copy(base.dir, work, recursive);
    fs::copy(fs::path(donor.dir) / "include", work / "include", recursive | skip_existing);
    for (const std::string& name : list_files(donor.dir)) {
      if (name == "version.py" ||
          (name.starts_with("lib/") && has_any(name, {"cuda", "global_deps"})))
        fs::copy_file(fs::path(donor.dir) / name, work / name, overwrite_existing);
    }
  });
}

}  // namespace km
