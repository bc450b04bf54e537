#include "pipeline/link_device.hpp"

#include "pipeline/flag_runs.hpp"

namespace km {
namespace {

// What a list of flags gives a linker to read.
struct NamedInputs {
  Strings folders;
  Strings files;
  Strings names;  // of `-l`

  void add(const Strings& flags) {
    for (const Flag& flag : parse_flags(flags)) {
      if (flag.has(kLibraryFolder)) folders.push_back(flag.value);
      if (flag.has(kLibrary)) names.push_back(flag.value);
      if (flag.name.empty() && (flag.value.ends_with(".a") || flag.value.ends_with(".o")))
        files.push_back(flag.value);
    }
  }
};

// The archives and objects among them that have relocatable device code. nvcc cannot search for
// them, as it knows neither `-Wl` nor `-l:NAME`.
Strings device_inputs(const Step& step, NamedInputs named) {
  for (const std::string& name : named.names) {
    const std::string file = name.starts_with(':') ? name.substr(1) : "lib" + name + ".a";
    const auto folder = std::ranges::find_if(named.folders, [&](const std::string& dir) {
      return is_file(step.paths.to_real(dir + "/" + file));
    });
    if (folder != named.folders.end() && file.ends_with(".a"))
      named.files.push_back(*folder + "/" + file);
  }
  drop_repeats(named.files);
  std::erase_if(named.files, [&](const std::string& file) {
    const std::string path = step.paths.to_real(file);
    return !is_file(path) || !has(MappedFile(path).bytes(), "__nv_relfatbin");
  });
  return named.files;
}

// Those of a unit's flags that also concern its device link.
Strings device_link_flags(const Strings& flags) {
  Strings kept;
  for (const Flag& flag : with_effect(parse_flags(flags), kNamesArchs | kDeviceLto | kForNvlink)) {
    if (flag.forwarded) continue;
    // The link makes machine code of what the units left in an intermediate form.
    const bool lto = flag.has(kNamesArchs) && has(flag.value, "lto_");
    const std::string word = join(flag.words, "=");
    append(kept, lto ? Strings{replace_all(word, "lto_", "sm_"), "-dlto"} : Strings{word});
  }
  return kept;
}

}  // namespace

std::optional<DeviceLink> add_device_link(Graph& graph, const Goal& goal,
                                          const std::vector<UnitObject>& objects,
                                          const LinkLibraries& libraries, FileDigests& digests) {
  const auto relocatable = [&](const Unit* unit) {
    return !relocatable_flag(goal.own_flags(*unit)).empty();
  };
  if (std::ranges::none_of(one_for_each_flags(objects, &UnitObject::unit), relocatable))
    return std::nullopt;
  const BinarySpec* spec = goal.binary.spec;
  Step step = new_step(goal, "device-link", spec->name);
  Unit all{.language = Language::cuda};
  std::vector<Strings> flag_lists;
  for (const UnitObject& each : objects) {
    const Unit& unit = *each.unit;
    if (!relocatable(&unit)) continue;
    append(all.archs, unit.archs);
    append_new(all.flags, device_link_flags(unit.flags));
    append_new(flag_lists, {unit.flags});
    step.inputs.push_back(each.object);
  }
  all.archs = merge_archs(all.archs);
  step.tool += goal.toolchain.cuda->id;
  step.uncached = reason_to_run_whole(step, goal.own_flags(all));
  step.argv = goal.command(all).with({"--keep", "-dlink", "-o", "device.o"});
  for (const Input& input : step.inputs) step.argv.push_back(input.name);

  NamedInputs named;
  named.add(with_root(goal.binary.link_flags()));
  for (const Strings& flags : flag_lists) named.add(with_root(flags));
  append(named.names, libraries.searched);
  for (const fs::path& file : libraries.toolkit_archives)
    named.files.push_back(toolkit_file(goal, file));
  Strings archives;
  for (const std::string& file : device_inputs(step, named)) {
    step.argv.push_back(file);
    step.tool += digests.of(step.paths.to_real(file));
    if (file.ends_with(".a")) archives.push_back(file);
  }
  // What kernels need to launch kernels. The toolkit has it only for its own CPU.
  if (const fs::path cudart = goal.toolchain.cuda->static_cudart; cudart.empty()) {
    step.argv.emplace_back("--cudadevrt=none");
  } else {
    archives.push_back(goal.cuda_path(cudart.parent_path() / "libcudadevrt.a"));
  }
  step.outputs = {"device.o"};
  step.seconds = 2;
  return DeviceLink{{"device.o", Output{add_step(graph, std::move(step))}}, archives};
}

}  // namespace km
