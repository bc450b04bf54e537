// A variant as the `kernels` client finds it: its layout, its digests, and Python code that works
// under the module name that the client makes up.
#include "audit/artifact_builder.hpp"
#include "audit/checks.hpp"
#include "audit/hub_metadata.hpp"
#include "base/error.hpp"
#include "base/hash.hpp"
#include "base/utf8.hpp"
#include "base/zip_reader.hpp"
#include "hub/metadata.hpp"
#include "pypack/python_source.hpp"

namespace km {
namespace {

bool names_an_operator(const PythonCall& call) {
  const std::string last = call.function.substr(call.function.rfind('.') + 1);
  return is_one_of(last,
                   {"custom_op", "triton_op", "register_kernel", "register_fake", "register_vmap",
                    "register_autograd", "register_torch_dispatch", "impl_abstract"}) ||
         call.function.ends_with("library.define") || call.function.ends_with("library.impl");
}

class VariantChecks {
 public:
  VariantChecks(Artifact& variant, const Strings& files) : variant_(variant), files_(files) {}

  void run(FileDigests* digests) {
    const std::string name = fs::canonical(variant_.path).filename();
    if (const auto claims = variant_claims(name)) {
      variant_.claims = *claims;
    } else {
      add({"hub-layout",
           "",
           "has a name that the loader does not understand, so it is passed over",
           {name},
           "name it like torch212-cxx11-cu130-x86_64-linux, or torch-cuda if nothing is compiled"});
    }
    metadata_ =
        read_hub_metadata(variant_.path / "metadata.json", variant_.claims, variant_.findings);
    variant_.claims.archs = metadata_.archs;
    if (metadata_.zipped) check_archive();
    check_layout();
    check_digests(digests);
    for (const std::string& path : files_) {
      if (path.ends_with(".py") &&
          fs::file_size(variant_.path / path) <= ArtifactBuilder::kLargestSource)
        check_source(path, scan_python(read_text(variant_.path / path)));
    }
    for (const Binary& binary : variant_.binaries) check_library(binary);
  }

 private:
  void add(Finding finding) { variant_.findings.push_back(std::move(finding)); }
  bool has_file(const std::string& path) const { return std::ranges::binary_search(files_, path); }
  std::string module() const { return replace_all(metadata_.name, "-", "_"); }

  void check_archive() {
    const std::string name = metadata_.id + ".zip";
    const char* fix = "build it again";
    if (!has_file(name))
      return add({"hub-layout", name, "is missing, so there is nothing to import", {}, fix});
    try {
      const ZipReader zip(variant_.path / name);
      if (zip.find("__init__.py") == nullptr)
        add({"hub-layout",
             name,
             "has no __init__.py at its top, so it cannot be imported",
             {},
             fix});
      Strings libraries;
      for (const ZipMember& member : zip.members()) {
        if (is_native_library(member.name)) libraries.push_back(printable(member.name));
        if (!member.name.ends_with(".py") || member.size > ArtifactBuilder::kLargestSource)
          continue;
        const std::string text = zip.read_small(member, ArtifactBuilder::kLargestSource);
        check_source(name + "/" + member.name, scan_python(decode_text(text)));
      }
      if (!libraries.empty())
        add({"hub-layout", name, "holds libraries, which cannot be loaded from there",
             few(libraries), "put them beside the archive"});
    } catch (const InputError& error) {
      add({"damaged-file", name, "cannot be read", {error.what()}, fix});
    }
  }

  void check_layout() {
    const bool older_layout =
        metadata_.name.empty()
            ? std::ranges::any_of(files_, [](auto& path) { return path.ends_with("/__init__.py"); })
            : has_file(module() + "/__init__.py");
    if (!metadata_.zipped && !has_file("__init__.py") && !older_layout)
      add({"hub-layout",
           "__init__.py",
           "is missing, so there is nothing to import",
           {},
           "put the package's files at the top of the variant"});
    const Claims& claims = variant_.claims;
    const bool unreadable =
        std::ranges::count(variant_.findings, "damaged-file", &Finding::code) > 0;
    if (is_one_of(claims.os, {"linux", "windows", "darwin"}) && variant_.binaries.empty() &&
        !unreadable)
      add({"hub-layout",
           "",
           "is named as a compiled variant, but holds no library",
           {},
           "build it again"});
  }

  void check_digests(FileDigests* digests) {
    if (!metadata_.digests) return;
    const Strings evidence = digest_faults(
        *metadata_.digests, files_,
        [&](const std::string& path) { return digest_of(variant_.path / path, digests); });
    if (!evidence.empty())
      add({"hub-digest", "metadata.json", "does not match the variant's files", few(evidence),
           "build or download the variant again, and change nothing in it afterwards"});
  }

  std::string digest_of(const fs::path& file, FileDigests* digests) const {
    if (metadata_.algorithm == "sha512") return hex_to_base64(digest_file("sha512", file));
    return hex_to_base64(digests != nullptr ? digests->of(file) : sha256_file(file));
  }

  void check_source(const std::string& path, const PythonSource& source) {
    Strings absolute;
    Strings guarded;
    for (const PythonImport& import : source.imports) {
      if (import.module.substr(0, import.module.find('.')) == module() && !module().empty()) {
        (import.top_level ? absolute : guarded)
            .push_back(fmt::format("line {}: {}", import.line, import.module));
      } else if (is_one_of(path, {"_ops.py", metadata_.id + ".zip/_ops.py"}) &&
                 import.module == "." + metadata_.id && !has_module(metadata_.id)) {
        add({"hub-layout",
             path,
             fmt::format("imports {}, but there is no such extension module", metadata_.id),
             {},
             fmt::format("ship {0}.abi3.so, which must define PyInit_{0}", metadata_.id)});
      }
    }
    append(absolute, guarded);
    if (!absolute.empty()) {
      add({"hub-self-import", path,
           fmt::format("imports `{}` by name, but the loader gives the package another", module()),
           few(absolute), "import its own modules relatively, as in `from . import x`"});
    }
    Strings foreign;
    for (const PythonCall& call : source.calls) {
      const bool defines = call.function.ends_with("library.Library") || call.function == "Library";
      const std::string space = call.argument.substr(0, call.argument.find("::"));
      if ((names_an_operator(call) ? has(call.argument, "::") : defines && space != "aten") &&
          space != metadata_.id)
        foreign.push_back(
            fmt::format("line {}: {}(\"{}\")", call.line, call.function, call.argument));
    }
    if (!foreign.empty())
      add(foreign_operators(path, foreign,
                            "wrap each name in `add_op_namespace_prefix` from `._ops`"));
  }

  bool has_module(const std::string& name) const {
    // A damaged library has been reported otherwise.
    return variant_.binaries.empty() ||
           std::ranges::any_of(variant_.binaries, [&](const Binary& binary) {
             return binary.path.starts_with(name + ".") && contains(binary.modules, name);
           });
  }

  void check_library(const Binary& binary) {
    Strings foreign;
    for (const std::string& space : binary.op_namespaces) {
      if (!metadata_.id.empty() && !space.starts_with(metadata_.id))
        foreign.push_back("TORCH_LIBRARY(" + space + ", ...)");
    }
    if (!foreign.empty())
      add(foreign_operators(binary.path, foreign,
                            "register them with TORCH_LIBRARY_EXPAND(TORCH_EXTENSION_NAME, ...)"));
  }

  static Finding foreign_operators(const std::string& path, const Strings& evidence,
                                   const char* fix) {
    return {"hub-op-namespace", path,
            "registers operators outside the kernel's namespace, so two versions of it cannot "
            "share a process",
            few(evidence), fix};
  }

  Artifact& variant_;
  const Strings& files_;
  HubMetadata metadata_;
};

}  // namespace

void read_variant(Artifact& variant, const Strings& files, FileDigests* digests) {
  VariantChecks(variant, files).run(digests);
}

}  // namespace km
