#include "toolchain/recipes.hpp"

#include "base/embedded.hpp"
#include "base/machine.hpp"
#include "objects/elf.hpp"
#include "objects/pe.hpp"
#include "toolchain/clients.hpp"

namespace km {
namespace {

void write_sorted(const fs::path& path, Strings names) {
  std::ranges::sort(names);
  names.erase(std::unique(names.begin(), names.end()), names.end());
  write_file(path, join(names, "\n"));
}

// Its exports, then the libraries that it needs.
std::pair<Strings, Strings> read_names(const fs::path& path) {
  const MappedFile file(path);
  Strings exports;
  if (path.extension() != ".dll") {
    const auto add = [&](std::string_view name) { exports.emplace_back(name); };
    Strings needed = parse_elf(file.bytes(), path, add).needed;
    return {std::move(exports), std::move(needed)};
  }
  PeFile library = parse_pe(file.bytes(), path);
  Strings needed;
  for (const PeImport& import : library.imports) needed.push_back(import.dll);
  return {std::move(library.exports), std::move(needed)};
}

void keep_only_lists(const fs::path& dir) {
  for (const std::string& name : list_files(dir / "lib")) {
    const fs::path path = dir / "lib" / name;
    auto [exports, needed] = read_names(path);
    write_sorted(path.native() + ".txt", std::move(exports));
    write_sorted(path.native() + ".needs", std::move(needed));
    fs::remove(path);
  }
}

// The linear algebra library is large, and only ever opened by Torch itself.
bool is_wanted(std::string_view path) {
  return path.starts_with("include/") || path == "version.py" ||
         (path.starts_with("lib/") && (has(path, ".so") || path.ends_with(".dll")) &&
          !has(path, "linalg"));
}

Recipe framework_recipe(const std::string& package, const Version& version, const std::string& cpu,
                        const std::string& folder) {
  return {.name = join({package, version.str(), cpu}, "-"),
          .source = "pypi",
          .specs = {package + "==" + version.str()},
          .cpu = cpu,
          .place =
              [=](std::string_view member) {
                const auto path = member.starts_with(folder) ? member.substr(folder.size()) : "";
                return std::string(is_wanted(path) ? path : "");
              },
          .finish = keep_only_lists};
}

// Of the libraries, a build reads only the runtime and the stubs. Links are not unpacked, so a
// library takes the name of its link.
std::string place_in_toolkit(std::string_view member) {
  const std::string path(member.substr(member.find('/') + 1));
  const std::string unversioned = has(path, ".so.") ? path.substr(0, path.find(".so.") + 3) : path;
  if (starts_with_any(path, {"bin/", "nvvm/bin/", "nvvm/libdevice/", "nvvm/lib64/"}))
    return unversioned;
  const bool read =
      starts_with_any(path, {"include/", "lib/stubs/", "lib/libcudart", "lib/libcudadevrt",
                             "lib/libculibos", "lib/libnvptxcompiler"});
  return read ? fmt::format("targets/{}/{}", cuda_target_name(), unversioned) : "";
}

bool is_torch_script(std::string_view member) {
  return starts_with_any(
      member, {"torch/share/cmake/", "torch/_vendor/packaging/", "torch/utils/hipify/",
               "torch/utils/cpp_extension.py", "torch/utils/_cpp_extension_versioner.py",
               "torch/utils/file_baton.py", "torch/torch_version.py", "torch/_appdirs.py"});
}

void note_pybind_abi(const fs::path& dir) {
  if (!is_file(dir / "lib/libtorch_python.so")) return;
  const MappedFile library(dir / "lib/libtorch_python.so");
  const std::string_view bytes = library.bytes();
  const size_t at = bytes.find("_libstdcpp_cxxabi");
  if (at == std::string_view::npos) return;
  const size_t start = bytes.find("_cxxabi", at);
  write_file(dir / kTorchScripts / kPybindAbiFile,
             bytes.substr(start, bytes.find('_', start + 1) - start));
}

// Python.h would include crypt.h, which the sysroot lacks, and use nothing of it.
void drop_crypt_header(const fs::path& dir, const Version& python) {
  if (python >= Version(3, 11)) return;
  const fs::path config = dir / "include" / ("python" + python.series().str()) / "pyconfig.h";
  write_file(config, replace_all(read_file(config), "#define HAVE_CRYPT_H 1", ""));
}

}  // namespace

Recipe torch_recipe(const Version& version, const std::string& cpu) {
  Recipe recipe = framework_recipe("torch", version, cpu, "torch/");
  recipe.place = [place = recipe.place](std::string_view member) {
    return is_torch_script(member)
               ? fmt::format("{}{}", kTorchScripts, member.substr(member.find('/')))
               : place(member);
  };
  recipe.finish = [](const fs::path& dir) {
    note_pybind_abi(dir);
    keep_only_lists(dir);
  };
  return recipe;
}

Recipe python_recipe(const PythonVersion& python) {
  const Version version = python.number;
  // Builds are named after their ABI since there is a free-threaded one.
  const std::string build = version < Version(3, 13) ? "cpython" : "cp" + python.compact();
  return {.name = fmt::format("python-{}-{}", python.str(), conda_subdir()),
          .source = "conda",
          .specs = {fmt::format("python={}.*=*_{}", version.str(), build)},
          .wanted = [](const std::string& name) { return name == "python"; },
          .finish =
              [version](const fs::path& dir) {
                for (const char* unused : {"bin", "lib", "share"}) fs::remove_all(dir / unused);
                drop_crypt_header(dir, version);
              }};
}

Recipe interpreter_recipe(const PythonVersion& python) {
  Recipe recipe = python_recipe(python);
  recipe.name = fmt::format("interpreter-{}-{}", python.str(), conda_subdir());
  recipe.wanted = [](const std::string& name) {
    return !is_one_of(name, {"pip", "setuptools", "wheel", "packaging", "tk"}) &&
           !name.starts_with("ld_impl");
  };
  recipe.finish = [python](const fs::path& dir) {
    drop_crypt_header(dir, python.number);
    // The folder is about to move. No build is to find the libraries that only Python needs.
    const fs::path packages = dir / "lib/pkgconfig";
    for (const std::string& name : folder_entries(packages)) {
      if (!name.starts_with("python")) {
        fs::remove(packages / name);
      } else {
        write_file(packages / name,
                   replace_all(read_file(packages / name), dir.native(), "${pcfiledir}/../.."));
      }
    }
    const fs::path library = dir / "lib" / ("python" + python.str());
    for (const std::string& name : folder_entries(library)) {
      if (!name.starts_with("_sysconfigdata_") || !name.ends_with(".py")) continue;
      write_file(library / name, fmt::format("{}\n{}", read_file(library / name),
                                             embedded("templates/sysconfig_tail.py.in")));
    }
  };
  return recipe;
}

Recipe tvm_ffi_recipe(const Version& version, const std::string& cpu) {
  return framework_recipe("apache-tvm-ffi", version, cpu, "tvm_ffi/");
}

Recipe toolkit_recipe(const std::string& name, const Version& version, const Strings& packages) {
  Recipe recipe{.name = fmt::format("{}-{}-{}", name, version.str(), conda_subdir()),
                .source = "conda"};
  for (const std::string& spec : packages) {
    (has(spec, "={major}") ? recipe.apart : recipe.specs)
        .push_back(replace_all(replace_all(spec, "{series}", version.str()), "{major}",
                               std::to_string(version.major())));
  }
  recipe.specs.push_back("cuda-version=" + version.str());
  return recipe;
}

Recipe archived_toolkit_recipe(const Version& version, const std::string& address,
                               const Strings& archives) {
  Recipe recipe{.name = fmt::format("cuda-{}-{}", version.str(), conda_subdir()),
                .source = "archive",
                .place = place_in_toolkit};
  for (const std::string& archive : archives) {
    const Strings parts = split(archive, "=");
    append(recipe.specs,
           {fmt::format("{0}/{1}/{2}/{1}-{2}-{3}-archive.tar.xz", address, parts[0],
                        host_cpu() == "x86_64" ? "linux-x86_64" : "linux-sbsa", parts[1]),
            parts[1]});
    recipe.parts.push_back(parts[0]);
  }
  return recipe;
}

Recipe cuda_exports_recipe(const Version& version) {
  Recipe recipe = toolkit_recipe(
      "cuda-exports", version,
      {"cuda-cudart", "cuda-driver-dev", "cuda-nvrtc-dev", "libcublas-dev", "libcufft-dev",
       "libcurand-dev", "libcusolver-dev", "libcusparse-dev", "libnpp-dev", "libnvjpeg-dev",
       "libnvfatbin-dev", "libnvjitlink-dev={series}", "cuda-nvml-dev={major}"});
  // Some have their files in a companion, such as cuda-cudart_linux-64.
  recipe.wanted = [specs = recipe.specs](const std::string& name) {
    const std::string own = name.substr(0, name.find('_'));
    return own != "cuda-version" && std::ranges::any_of(specs, [&](const std::string& spec) {
             return spec.substr(0, spec.find('=')) == own;
           });
  };
  recipe.finish = [](const fs::path& dir) {
    fs::remove_all(cuda_libraries_in(dir).parent_path() / "include");
  };
  return recipe;
}

fs::path cuda_libraries_in(const fs::path& toolchain) {
  return toolchain / "targets" / cuda_target_name() / "lib";
}

std::string cuda_target_name() { return host_cpu() == "x86_64" ? "x86_64-linux" : "sbsa-linux"; }

}  // namespace km
