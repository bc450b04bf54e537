#include "compilers/nvcc_split.hpp"

#include <set>

#include "base/error.hpp"
#include "base/hash.hpp"

namespace km {
namespace {

// The argument after `option`, or null.
std::string* value_of(Strings& argv, std::string_view option) {
  const auto found = std::find(argv.begin(), argv.end(), option);
  return found == argv.end() || found + 1 == argv.end() ? nullptr : &found[1];
}

std::string after_prefix(const Strings& argv, std::string_view prefix) {
  for (const std::string& arg : argv) {
    if (arg.starts_with(prefix)) return arg.substr(prefix.size());
  }
  return {};
}

// Throws an Error at the first thing that it does not understand.
class Splitter {
 public:
  Splitter(const std::string& host_compiler, const std::string& source)
      : host_compiler_(host_compiler), source_(source) {}

  NvccSplit split(const NvccPlan& plan) {
    if (!plan.unparsed.empty())
      throw Error("it has the line `" + plan.unparsed.substr(0, 100) + "`");
    for (const Strings& argv : plan.commands) {
      if (argv[0] == "rm") continue;
      if (!steps_.empty() && steps_.back().kind == "host")
        throw Error("it goes on after the object");
      step_ = {.kind = fs::path(argv[0]).filename(), .argv = argv};
      classify();
      for (const auto& [name, local] : step_.outputs) {
        if (!made_.insert(name).second) throw Error(fmt::format("it writes {} twice", name));
      }
      steps_.push_back(std::move(step_));
    }
    if (steps_.empty() || steps_.back().kind != "host") throw Error("it makes no object");
    return {.steps = std::move(steps_), .stub = stub_, .release = release_};
  }

 private:
  void classify() {
    if (step_.argv[0] == host_compiler_) return contains(step_.argv, "-E") ? preprocess() : host();
    if (step_.kind == "cudafe++") return cudafe();
    if (step_.kind == "cicc") return cicc();
    if (step_.kind == "ptxas") return ptxas();
    if (step_.kind == "fatbinary") return fatbinary();
    throw Error("it runs " + step_.kind);
  }

  std::string& required(std::string_view option) {
    std::string* value = value_of(step_.argv, option);
    if (value == nullptr) throw Error(fmt::format("its {} has no {}", step_.kind, option));
    return *value;
  }

  void reads(const std::string& name) {
    if (!made_.contains(name)) throw Error(fmt::format("nothing in it writes {}", name));
    step_.inputs.emplace_back(name, name);
  }

  void writes(const std::string& name) {
    if (name.empty() || has(name, "/")) throw Error(fmt::format("it writes \"{}\"", name));
    step_.outputs.emplace_back(name, name);
  }

  // By name and not by position, which changes between releases.
  std::string& sole_input() {
    std::string* found = nullptr;
    for (std::string& arg : step_.argv) {
      // In CUDA 11, cudafe++ comes after the cicc that writes the stub which it names.
      if (!made_.contains(arg) || &arg == value_of(step_.argv, "--stub_file_name")) continue;
      if (found != nullptr) throw Error(fmt::format("its {} has several inputs", step_.kind));
      found = &arg;
    }
    if (found == nullptr) throw Error(fmt::format("its {} has no input", step_.kind));
    reads(*found);
    return *found;
  }

  void preprocess() {
    step_.kind = "preprocess";
    if (!contains(step_.argv, source_)) throw Error("it preprocesses something but the source");
    const std::string& output = required("-o");
    const std::string arch = after_prefix(step_.argv, "-D__CUDA_ARCH__=");
    const size_t named = output.rfind(".compute_");
    step_.detail = arch.empty() ? "host"
                   : named == std::string::npos
                       ? "compute_" + arch.substr(0, arch.size() - 1)
                       : output.substr(named + 1, output.find('.', named + 1) - named - 1);
    writes(output);
    preprocessed_.insert(output);
    release_ = fmt::format("{}.{}", after_prefix(step_.argv, "-D__CUDACC_VER_MAJOR__="),
                           after_prefix(step_.argv, "-D__CUDACC_VER_MINOR__="));
  }

  void front_end() {
    if (!preprocessed_.contains(sole_input()))
      throw Error(fmt::format("its {} does not read the preprocessor's output", step_.kind));
    std::erase(step_.argv, "--gen_module_id_file");
    required("--module_id_file_name") = kModuleIdFile;
    required("--orig_src_path_name") = source_;
  }

  void cudafe() {
    front_end();
    writes(required("--gen_c_file_name"));
    translated_.insert(required("--gen_c_file_name"));
    stub_ = required("--stub_file_name");
  }

  void cicc() {
    front_end();
    step_.detail = required("-arch");
    if (!required("-o").ends_with(".ptx")) throw Error("its cicc writes " + required("-o"));
    writes(required("-o"));
    writes(required("--stub_file_name"));
    fatbin_include_[required("--stub_file_name")] = required("--include_file_name");
    // nvcc puts the arch into these names once there are several.
    *std::ranges::find(step_.argv, step_.inputs[0].first) = step_.inputs[0].second = "unit.ii";
    step_.outputs[0].second = required("-o") = "unit.ptx";
    step_.outputs[1].second = required("--stub_file_name") = "unit.cudafe1.stub.c";
    required("--gen_c_file_name") = kFrontEndMark;
    required("--gen_device_file_name") = "unit.cudafe1.gpu";
  }

  // Fixed names, so that equal PTX has an equal key whichever unit it came from.
  void ptxas() {
    step_.detail = after_prefix(step_.argv, "-arch=");
    std::string& input = sole_input();
    step_.inputs[0].second = input = "unit.ptx";
    if (std::string* output = value_of(step_.argv, "-o")) {
      writes(*output);
      step_.outputs[0].second = *output = "unit.cubin";
    }
  }

  void fatbinary() {
    for (const std::string& arg : step_.argv) {
      const size_t file = arg.find(",file=");
      if (file != std::string::npos) {
        reads(arg.substr(file + 6));
      } else if (arg.starts_with("--image") ||
                 !(arg.starts_with('-') || &arg == step_.argv.data())) {
        throw Error("its fatbinary has the argument " + arg);
      }
    }
    writes(after_prefix(step_.argv, "--embedded-fatbin="));
  }

  void host() {
    step_.kind = "host";
    if (!contains(step_.argv, "-c")) throw Error("it links");
    sole_input();
    if (!translated_.contains(step_.inputs[0].first))
      throw Error("its host compiler does not read cudafe++'s output");
    reads(stub_);
    reads(fatbin_include_[stub_]);
    writes(required("-o"));
  }

  const std::string& host_compiler_;
  const std::string& source_;
  SubStep step_;
  std::vector<SubStep> steps_;
  std::set<std::string> made_;
  std::set<std::string> preprocessed_;
  std::set<std::string> translated_;
  std::string stub_;
  std::string release_;
  std::map<std::string, std::string> fatbin_include_;  // by stub
};

}  // namespace

const SubStep& NvccSplit::maker(const std::string& file) const {
  return *std::ranges::find_if(steps, [&](const SubStep& step) {
    return std::ranges::any_of(step.outputs,
                               [&](const auto& names) { return names.first == file; });
  });
}

NvccSplit split_nvcc_plan(const NvccPlan& plan, const std::string& host_compiler,
                          const std::string& source) {
  try {
    return Splitter(host_compiler, source).split(plan);
  } catch (const Error& error) {
    return {.obstacle = fmt::format("nvcc's plan is not understood: {}", error.what())};
  }
}

std::string module_id(const std::string& source) {
  std::string name = fs::path(source).filename();
  std::ranges::replace_if(name, [](char c) { return !is_word_char(c); }, '_');
  const std::string digest = sha256(source);
  return fmt::format("_{}_{}_{}_{}", digest.substr(0, 8), name.size(), name, digest.substr(8, 8));
}

}  // namespace km
