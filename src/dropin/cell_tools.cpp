#include "dropin/cell_tools.hpp"

#include "dropin/runtime_kit.hpp"
#include "testing/python.hpp"
#include "toolchain/recipes.hpp"

namespace km {
namespace {

// They would bring this machine's compilers, headers or libraries into a pinned build.
constexpr const char* kMachineVariables[] = {"AR",
                                             "AS",
                                             "CONDA_PREFIX",
                                             "CPATH",
                                             "CPLUS_INCLUDE_PATH",
                                             "CPP",
                                             "C_INCLUDE_PATH",
                                             "LD",
                                             "LDCXXSHARED",
                                             "LDSHARED",
                                             "LIBRARY_PATH",
                                             "NVCC_CCBIN",
                                             "PYTORCH_NVCC",
                                             "LD_LIBRARY_PATH",
                                             "RANLIB"};
constexpr const char* kToolkitVariables[] = {"CUDA_HOME", "CUDA_PATH", "CUDA_ROOT",
                                             "CUDAToolkit_ROOT"};

// As NVIDIA's installer lays it out, with stubs for the libraries that are not fetched.
void lay_out_toolkit(const fs::path& pinned, const fs::path& view) {
  const fs::path libraries = cuda_libraries_in(view);
  link_entries_of(cuda_libraries_in(pinned), libraries);
  link_entries_of(cuda_libraries_in(pinned) / "stubs", libraries);
  // Up to 2.7, Torch's CMake files link to it. What the toolkit has of NVTX is only headers.
  if (!fs::exists(libraries / "libnvToolsExt.so"))
    write_file(libraries / "libnvToolsExt.so", "/* A linker script that adds nothing. */\n");
  // CMake's package for CCCL finds the headers from there.
  link_entries_of(cuda_libraries_in(pinned).parent_path(), libraries.parent_path());
  link_entries_of(pinned / "bin", view / "bin");
  fs::create_symlink(pinned / "nvvm", view / "nvvm");
  fs::create_symlink(libraries.parent_path() / "include", view / "include");
  fs::create_symlink(libraries, view / "lib64");
}

// As CMake spells them.
std::string cmake_archs(const Archs& archs) {
  Strings words;
  for (const Arch& arch : archs) words.push_back(arch.code() + (arch.ptx ? "" : "-real"));
  return join(words, ";");
}

// Torch refuses one that its own list lacks. The launcher puts such an arch back.
std::string torch_archs(const Archs& archs, const fs::path& torch) {
  const std::string script = read_text_if_any(torch / "utils/cpp_extension.py") +
                             read_text_if_any(torch / kTorchScripts / "utils/cpp_extension.py");
  Strings words;
  for (const Arch& arch : archs) {
    for (const Arch& form : {arch, Arch{arch.number, 0, arch.ptx}, Arch{arch.major() * 10}}) {
      const std::string name = Arch{form.number, form.suffix}.str();
      if (!script.empty() && !has_any(script, {"'" + name + "'", '"' + name + '"'})) continue;
      append_new(words, {form.str()});
      break;
    }
  }
  return words.empty() ? "9.0" : join(words, ";");
}

// As its header checks it, by a number like 202002L. Torch's default may be newer.
int oldest_standard_of(const fs::path& torch) {
  constexpr std::string_view kCheck = "__cplusplus < 20";
  const std::string header = read_text_if_any(torch / "include/ATen/ATen.h");
  const size_t at = header.find(kCheck);
  return at == std::string::npos ? 0 : std::stoi(header.substr(at + kCheck.size(), 2));
}

Archs archs_known_to(const std::string& nvcc) {
  Archs archs;
  for (const std::string& name : split(output_of({nvcc, "--list-gpu-arch"}).value_or(""), "\n")) {
    if (const auto arch = Arch::parse(name.substr(name.find('_') + 1))) archs.push_back(*arch);
  }
  return archs;
}

// Scripts take an nvcc on PATH for a wish to use it.
void hide_toolkits(Environment& env) {
  Strings path = split(env["PATH"], ":");
  std::erase_if(path, [](const fs::path& dir) {
    return is_file(dir / "nvcc") && !is_file(dir / "sh") && !is_file(dir / "python3");
  });
  env["PATH"] = join(path, ":");
  for (const char* name : kToolkitVariables) env.erase(name);
  for (const char* name : {"CUDACXX", "CUDAARCHS", "TORCH_CUDA_ARCH_LIST"}) env.erase(name);
}

}  // namespace

Orders lay_out_compilers(const Cell& cell, const Toolchain& toolchain, const WorkFolder& work,
                         Environment& env) {
  const Compiler& gcc = toolchain.gcc;
  const fs::path tree = gcc.tree.dir;
  Orders orders{.cc = tree / gcc.cc, .cxx = tree / gcc.cxx, .archs = cell.archs()};
  if (cell.needs.torch) orders.standard = oldest_standard_of(toolchain.framework.tree.dir);
  const fs::path bin = work / "bin";
  make_dirs(bin);
  for (const char* name : {"gcc", "cc"}) fs::create_symlink(orders.cc, bin / name);
  for (const char* name : {"g++", "c++"}) fs::create_symlink(orders.cxx, bin / name);
  if (toolchain.pinned()) {
    for (const char* name : kMachineVariables) env.erase(name);
    link_entries_of(tree / (cell.needs.cpu + "-conda-linux-gnu") / "bin", bin);
    orders.runtime = work / "runtime";
    make_runtime_kit(gcc, orders.runtime);
  }
  if (toolchain.pinned() || !toolchain.cuda) hide_toolkits(env);
  env["CC"] = toolchain.pinned() ? (bin / "gcc").native() : orders.cc;
  env["CXX"] = env["CUDAHOSTCXX"] = toolchain.pinned() ? (bin / "g++").native() : orders.cxx;

  if (const auto& cuda = toolchain.cuda) {
    if (toolchain.pinned()) {
      lay_out_toolkit(cuda->tree.dir, work / "cuda");
      env["NVTOOLSEXT_PATH"] = work / "cuda/include/nvtx3";
    }
    orders.nvcc = env["CUDACXX"] =
        toolchain.pinned() ? (work / "cuda/bin/nvcc").native() : cuda->nvcc;
    orders.known = archs_known_to(orders.nvcc);
    const fs::path programs = fs::path(orders.nvcc).parent_path();
    for (const char* name : kToolkitVariables) env[name] = programs.parent_path();
    if (find_program("nvcc", env["PATH"]) != orders.nvcc) prepend_path(env, "PATH", programs);
    env["CUDAARCHS"] = cmake_archs(orders.archs);
    env["TORCH_CUDA_ARCH_LIST"] = torch_archs(orders.archs, toolchain.framework.tree.dir);
  }
  prepend_path(env, "PATH", bin);
  return orders;
}

}  // namespace km
