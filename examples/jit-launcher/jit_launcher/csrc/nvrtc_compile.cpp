// usage: nvrtc_compile LIBNVRTC SOURCE CUBIN [OPTION...]
#include <dlfcn.h>
#include <nvrtc.h>

#include <fstream>
#include <iostream>
#include <sstream>
#include <stdexcept>
#include <string>

#define NVRTC(name) reinterpret_cast<decltype(&nvrtc##name)>(dlsym(library, "nvrtc" #name))

static void compile(int argc, char** argv) {
  if (argc < 4) throw std::runtime_error("usage: nvrtc_compile LIBNVRTC SOURCE CUBIN [OPTION...]");
  void* library = dlopen(argv[1], RTLD_NOW);
  if (library == nullptr) throw std::runtime_error(dlerror());
  std::ostringstream source;
  if (!(source << std::ifstream(argv[2]).rdbuf())) throw std::runtime_error("cannot read SOURCE");

  nvrtcProgram program = nullptr;
  NVRTC(CreateProgram)(&program, source.str().c_str(), argv[2], 0, nullptr, nullptr);
  const bool compiled = NVRTC(CompileProgram)(program, argc - 4, argv + 4) == NVRTC_SUCCESS;
  size_t size = 0;
  (compiled ? NVRTC(GetCUBINSize) : NVRTC(GetProgramLogSize))(program, &size);
  std::string result(size, '\0');
  (compiled ? NVRTC(GetCUBIN) : NVRTC(GetProgramLog))(program, result.data());
  if (!compiled) throw std::runtime_error(result);
  if (!(std::ofstream(argv[3]) << result).flush()) throw std::runtime_error("cannot write CUBIN");
}

int main(int argc, char** argv) {
  try {
    compile(argc, argv);
    return 0;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
