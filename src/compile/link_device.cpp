#include "compile/link_device.hpp"

namespace km {
namespace {

// What a list of flags gives a linker to read.
struct NamedInputs {
  Strings folders;
  Strings files;
  Strings names;  // of `-l`

  void add(const Strings& flags) {
    Strings words;
    for (const std::string& flag : flags) {
      if (flag.starts_with("-Wl,")) {
        append(words, split(flag.substr(4), ","));
      } else if (flag != "-Xlinker") {
        words.push_back(flag);
      }
    }
    for (size_t i = 0; i < words.size(); ++i) {
      const std::string& word = words[i];
      const auto take = [&](std::string_view brief, const std::string& full, Strings& list) {
        if ((word == brief || word == full) && i + 1 < words.size()) {
          list.push_back(words[++i]);
        } else if (word.starts_with(full + "=") || word.starts_with(brief)) {
          list.push_back(word.substr(word.starts_with(brief) ? brief.size() : full.size() + 1));
        }
      };
      take("-L", "--library-path", folders);
      take("-l", "--library", names);
      if (!word.starts_with('-') && (word.ends_with(".a") || word.ends_with(".o")))
        files.push_back(word);
    }
  }
};

// The archives and objects among them that have relocatable device code. nvcc cannot search for
// them, as it knows neither `-Wl` nor `-l:NAME`.
Strings device_inputs(const Step& step, NamedInputs named) {
  for (const std::string& name : named.names) {
    const std::string file = name.starts_with(':') ? name.substr(1) : "lib" + name + ".a";
    const auto folder = std::ranges::find_if(named.folders, [&](const std::string& dir) {
      return is_file(step.real_path(dir + "/" + file));
    });
    if (folder != named.folders.end() && file.ends_with(".a"))
      named.files.push_back(*folder + "/" + file);
  }
  drop_repeats(named.files);
  std::erase_if(named.files, [&](const std::string& file) {
    const std::string path = step.real_path(file);
    return !is_file(path) || !has(MappedFile(path).bytes(), "__nv_relfatbin");
  });
  return named.files;
}

// Those of a unit's flags that also concern its device link.
Strings device_link_flags(const Strings& flags) {
  Strings kept = arch_flags(flags);
  // The link makes machine code of what the units left in an intermediate form.
  if (std::ranges::any_of(kept, [](const std::string& flag) { return has(flag, "lto_"); })) {
    for (std::string& flag : kept) flag = replace_all(flag, "lto_", "sm_");
    kept.emplace_back("-dlto");
  }
  for (size_t i = 0; i < flags.size(); ++i) {
    const std::string& flag = flags[i];
    if (is_one_of(flag, {"-Xnvlink", "--nvlink-options"}) && i + 1 < flags.size()) {
      kept.push_back("-Xnvlink=" + flags[++i]);
    } else if (is_one_of(flag, {"-dlto", "--dlink-time-opt"}) ||
               starts_with_any(flag, {"-Xnvlink=", "--nvlink-options="})) {
      kept.push_back(flag);
    }
  }
  return kept;
}

}  // namespace

std::optional<DeviceLink> add_device_link(Graph& graph, const Target& target,
                                          const std::vector<Input>& objects,
                                          const LinkLibraries& libraries, FileDigests& digests) {
  const BinarySpec* spec = target.binary.spec;
  Step step = new_step(target, "device-link", spec->name);
  Unit all{.language = Language::cuda};
  std::vector<Strings> flag_lists;
  for (size_t i = 0; i < objects.size(); ++i) {
    const Unit& unit = target.binary.units[i];
    if (relocatable_flag(target, unit).empty()) continue;
    append(all.archs, unit.archs);
    append_new(all.flags, device_link_flags(unit.flags));
    append_new(flag_lists, {unit.flags});
    step.inputs.push_back(objects[i]);
  }
  if (step.inputs.empty()) return std::nullopt;
  all.archs = merge_archs(all.archs);
  step.tool += target.toolchain.cuda->id;
  step.uncached = reason_to_run_whole(target, all);
  step.argv = nvcc_command(target, all).with({"--keep", "-dlink", "-o", "device.o"});
  for (const Input& input : step.inputs) step.argv.push_back(input.name);

  NamedInputs named;
  named.add(with_root(spec->link.flags));
  for (const Strings& flags : flag_lists) named.add(with_root(flags));
  append(named.names, libraries.searched);
  for (const fs::path& file : libraries.toolkit_archives)
    named.files.push_back(toolkit_file(target, file));
  Strings archives;
  for (const std::string& file : device_inputs(step, named)) {
    step.argv.push_back(file);
    step.tool += digests.of(step.real_path(file));
    if (file.ends_with(".a")) archives.push_back(file);
  }
  // What kernels need to launch kernels. The toolkit has it only for its own CPU.
  if (const fs::path cudart = target.toolchain.cuda->static_cudart; cudart.empty()) {
    step.argv.emplace_back("--cudadevrt=none");
  } else {
    archives.push_back(target.cuda_path(cudart.parent_path() / "libcudadevrt.a"));
  }
  step.outputs = {"device.o"};
  step.seconds = 2;
  return DeviceLink{{"device.o", Output{add_step(graph, std::move(step))}}, archives};
}

}  // namespace km
