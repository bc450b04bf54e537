#include "package/hub_layout.hpp"

#include "base/embedded.hpp"
#include "base/error.hpp"
#include "base/locks.hpp"
#include "base/zip_pack.hpp"
#include "hub/metadata.hpp"

namespace km {
namespace {

Value kernel_depends(const Dependencies& dependencies) {
  Value list = Value::list();
  for (const KernelDependency& kernel : dependencies.kernels) {
    Value entry = Value::table().set("repo-id", kernel.repo_id);
    list.push(kernel.version ? entry.set("version", *kernel.version)
                             : entry.set("revision", kernel.revision));
  }
  return list;
}

Value backend_of(const VariantSpec& spec) {
  Value backend = Value::table().set("type", spec.variant.backend);
  Strings archs = to_strings(spec.archs);
  if (const auto declared = spec.project.noarch_archs.find(spec.variant.backend);
      declared != spec.project.noarch_archs.end()) {
    archs = declared->second;
  }
  std::ranges::sort(archs);
  if (!archs.empty()) backend.set("archs", archs);
  return backend;
}

Value provenance_of(const VariantSpec& spec) {
  // The loader demands an entry of this name, whoever built the kernel.
  Value provenance = Value::table().set(
      "kernel-builder",
      Value::table().set("version", fmt::format("kernmill {}", program_version())));
  if (!spec.identity.commit.empty()) {
    provenance.set(
        "kernel",
        Value::table().set("commit", spec.identity.commit).set("dirty", spec.identity.dirty));
  }
  return provenance.set("kernmill",
                        spec.lineage.added_to(Value::table()
                                                  .set("format", 1)
                                                  .set("version", std::string(program_version()))
                                                  .set("toolchains", spec.toolchains)));
}

std::string zip_of(const fs::path& dir, const Strings& files) {
  // Python finds a package with no __init__.py only if its folder has an entry.
  std::map<std::string, fs::path> members;
  for (const std::string& path : files) {
    members[path] = dir / path;
    for (size_t at = path.find('/'); at != std::string::npos; at = path.find('/', at + 1))
      members[path.substr(0, at + 1)];
  }
  std::vector<ZipEntry> entries;
  entries.reserve(members.size());
  for (const auto& [name, source] : members) entries.push_back({name, source});
  const ScratchDir scratch(temporary_folder());
  ZipWriter zip(scratch.path() / "package.zip");
  pack_entries(zip, entries, {});
  zip.commit();
  return read_file(scratch.path() / "package.zip");
}

}  // namespace

PackagedFile packaged_text(const std::string& text) {
  return {sha256(text), [text](const fs::path& to) { write_file(to, text); }};
}

PackagedFile packaged_copy(const fs::path& from, FileDigests& digests) {
  const std::string digest = digests.of(from);
  if (digest.empty()) throw_errno("read", from);
  return {digest, [from, digest](const fs::path& to) {
            AtomicFile copy(to);
            Sha256 hash;
            stream_file(from, [&](std::string_view piece) {
              copy.write(piece);
              hash.update(piece);
            });
            if (hash.finish() != digest) {
              throw Error(display_path(from) + " changed while it was being copied", "build again");
            }
            copy.commit();
          }};
}

std::string variant_metadata(const VariantSpec& spec, const Value& digests) {
  const Project& project = spec.project;
  const Dependencies dependencies = project.dependencies_of(spec.variant.backend);
  const std::string id = spec.identity.extension_id(project, spec.variant.backend);
  Value document = Value::table();
  document.set("name", project.name).set("id", id).set("version", project.version);
  if (spec.zipped) document.set("build-layout", "zip").set("kernels-minver", "0.19.0");
  document.set("license", project.license);
  if (!project.upstream.empty()) document.set("upstream", project.upstream);
  if (!project.source.empty()) document.set("source", project.source);
  document.set("python-depends", dependencies.python)
      .set("kernel-depends", kernel_depends(dependencies))
      .set("backend", backend_of(spec))
      .set("digest", Value::table().set("algorithm", "sha256").set("files", digests))
      .set("provenance", provenance_of(spec));
  return to_json(document);
}

std::string ops_module(const VariantSpec& spec, std::string_view suffix) {
  const Framework framework = spec.variant.framework;
  const char* ops = framework == Framework::noarch    ? "templates/ops_noarch.py.in"
                    : framework == Framework::tvm_ffi ? "templates/ops_tvm_ffi.py.in"
                                                      : "templates/ops_torch.py.in";
  return replace_all(replace_all(embedded(ops), "@SUFFIX@", suffix), "@ID@",
                     spec.identity.extension_id(spec.project, spec.variant.backend));
}

Strings shipped_python_files(const Identity& identity, bool compiled) {
  Strings files = identity.package;
  if (compiled) std::erase_if(files, [](const auto& path) { return path.ends_with(".pyi"); });
  return files;
}

FileSet variant_files(const VariantSpec& spec, FileSet files, FileDigests& digests) {
  files.emplace("_ops.py", packaged_text(ops_module(spec, ".so")));
  const fs::path dir = spec.project.root / spec.project.python_dir();
  const bool compiled = spec.variant.framework != Framework::noarch;
  Strings archived;
  for (const std::string& path : shipped_python_files(spec.identity, compiled)) {
    if (spec.zipped && !is_native_library(path)) {
      if (!files.contains(path)) archived.push_back(path);
    } else {
      files.emplace(path, packaged_copy(dir / path, digests));
    }
  }
  if (spec.zipped) {
    files.emplace(spec.identity.extension_id(spec.project, spec.variant.backend) + ".zip",
                  packaged_text(zip_of(dir, archived)));
  }
  Value listed = Value::table();
  for (const auto& [path, file] : files) listed.set(path, hex_to_base64(file.digest));
  files.emplace("metadata.json", packaged_text(variant_metadata(spec, listed)));
  return files;
}

fs::path OutputFolder::stage(const std::string& variant, const FileSet& files,
                             FileDigests& digests) {
  fs::path current = dir_ / variant;
  const Strings present =
      list_files(current, [](const fs::path& dir) { return dir.filename() != "__pycache__"; });
  const auto same = [&](const std::string& path, const FileSet::value_type& file) {
    return path == file.first && digests.of(current / path) == file.second.digest;
  };
  if (std::ranges::equal(present, files, same)) return current;
  if (!staging_) staging_.emplace(dir_);
  for (const auto& [path, file] : files) file.write(staging_->path() / variant / path);
  staged_.push_back(variant);
  return staging_->path() / variant;
}

void OutputFolder::commit() {
  for (const std::string& variant : std::exchange(staged_, {})) {
    swap_in(staging_->path() / variant, dir_ / variant);
  }
  staging_.reset();
  ScratchDir::sweep(dir_);
}

}  // namespace km
