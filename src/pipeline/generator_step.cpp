#include "pipeline/generator_step.hpp"

#include <sys/stat.h>

#include "base/hash.hpp"
#include "engine/fields.hpp"
#include "preload/notes.hpp"
#include "project/source_tree.hpp"

namespace km {
namespace {

constexpr const char* kGeneratedOutput = "generated";
// Under empty folders, so that a path which climbs from the copy can be told from the machine's.
constexpr const char* kCopy = "8/7/6/5/4/3/2/1/project";
// Raise it when footprints must hold more than they did.
constexpr const char* kRevision = "4";

// Starting a program or loading a library opens no file that a trace could see, and Python finds
// a module absent from a listing. Installing either changes one of these folders.
std::string folders_digest(const Strings& folders) {
  Strings parts;
  for (const std::string& folder : folders) {
    if (!folder.starts_with('/')) continue;
    for (const std::string& name : folder_entries(folder)) {
      struct stat info{};
      const std::string path = fmt::format("{}/{}", folder, name);
      if (name == "__pycache__" || stat(path.c_str(), &info) != 0) continue;
      parts.push_back(S_ISDIR(info.st_mode)
                          ? path
                          : fmt::format("{} {} {}.{}", path, info.st_size, info.st_ctim.tv_sec,
                                        info.st_ctim.tv_nsec));
    }
  }
  return sha256_parts(parts);
}

std::string with_cell(std::string text, const Cell& cell, const Archs& archs) {
  Strings names;
  for (const Arch& arch : archs) names.push_back(Arch{arch.number, arch.suffix}.str());
  const auto series = [](const auto& version) { return version ? version->series().str() : ""; };
  const std::map<std::string, std::string> values{{"{archs}", join(names, ",")},
                                                  {"{arch}", cell.needs.cpu},
                                                  {"{backend}", cell.variant.backend},
                                                  {"{cuda}", series(cell.needs.cuda)},
                                                  {"{torch}", series(cell.needs.torch)}};
  for (const auto& [name, value] : values) text = replace_all(text, name, value);
  return text;
}

Environment generator_environment() {
  Environment env{{"LC_ALL", "C.UTF-8"}, {"PYTHONDONTWRITEBYTECODE", "1"}, {"PYTHONHASHSEED", "0"}};
  // Without these, the user's programs may not start.
  for (const char* name : {"PATH", "HOME", "LD_LIBRARY_PATH", "PYTHONPATH", "PYTHONHOME",
                           "PYTHONUSERBASE", "SOURCE_DATE_EPOCH"}) {
    if (std::string value = get_env(name); !value.empty()) env[name] = std::move(value);
  }
  return env;
}

// These differ from process to process.
bool is_of_process(const std::string& name) {
  return starts_with_any(name, {"/proc/self", "/proc/thread-self", "/dev/fd", "/dev/std",
                                "/dev/tty", "/dev/pts"}) ||
         (name.starts_with("/proc/") && std::isdigit(static_cast<unsigned char>(name[6])) != 0);
}

// Without a final slash.
fs::path tidy_path(const fs::path& path) { return (path / "").lexically_normal().parent_path(); }

// The files outside the step's own folder. `known` are the folders that its key stands for.
Reads machine_reads(const Trace& trace, const fs::path& dir, const Strings& known) {
  if (trace.read.empty() && trace.missing.empty())
    return {.untracked = "the files that it opens cannot be traced"};
  Reads reads;
  const fs::path own = fs::canonical(dir);
  for (const Strings* paths : {&trace.read, &trace.missing}) {
    for (const std::string& name : *paths) {
      const fs::path path = name;
      if (path.is_relative() || lies_in(path, dir) || lies_in(path, own) || is_of_process(name))
        continue;
      if (name.ends_with('/')) {
        if (std::ranges::none_of(known, [&](auto& top) { return lies_in(path, top); }))
          reads.untracked = "it lists the folder " + name;
        continue;
      }
      // Resolving a path of the copy looks at each folder above it, and one is new in every build.
      if (lies_in(dir, tidy_path(path)) || lies_in(own, tidy_path(path))) continue;
      reads.files.push_back(name + "/");
      if (!is_of_the_system(name.c_str()) && !is_dir(path)) reads.files.push_back(name);
    }
  }
  return reads;
}

// The cache serves other checkouts too, so each build asks anew whether its project has these.
Fields missed_in(const fs::path& dir, const Trace& trace) {
  std::set<std::string> paths;
  for (const fs::path& top : {dir, fs::canonical(dir)}) {
    for (const Strings* names : {&trace.read, &trace.missing}) {
      for (const std::string& name : *names) {
        const fs::path path = tidy_path(name);
        std::error_code absent;
        // A path that climbs from the copy is meant to climb from the project.
        if ((lies_in(name, top) || lies_in(path, top)) && !fs::exists(path, absent))
          paths.insert(path.lexically_relative(top / kCopy));
      }
    }
  }
  Fields fields;
  for (const std::string& path : paths) fields.push_back({"missed", path});
  return fields;
}

class GeneratorRun {
 public:
  GeneratorRun(const Generator& generator, const Step& step, Strings known)
      : generator_(generator),
        command_{.argv = step.argv, .env = step.env},
        known_(std::move(known)) {
    for (const Input& input : step.inputs) inputs_[input.name] = input.text;
  }

  std::string run_in(const fs::path& dir) {
    Command command = command_;
    command.cwd = dir / kCopy;
    lay_out_copy(dir);
    make_dirs((*command.env)["TMPDIR"] = dir / ".kernmill-tmp");
    (*command.env)[kLooksVariable] = "1";
    const Tracer tracer(*command.env);
    const Exit exit = run(command);
    // The messages should name the user's own files.
    const std::string log = replace_all(exit.output, fs::canonical(command.cwd).native() + "/", "");
    if (!exit.ok()) {
      throw Error(
          fmt::format("{}`{}` ended with status {}", log, join(command.argv, " "), exit.status),
          fmt::format("it sees only the project's files in `command` and `inputs`, and the "
                      "variables in `env`; name Python packages in `requires` ({})",
                      generator_.origin.where()));
    }
    const Trace trace = tracer.read();
    reads = machine_reads(trace, dir, known_);
    Fields fields = collect(dir);
    append(fields, missed_in(dir, trace));
    write_fields(dir / kGeneratedOutput, fields);
    return {};
  }

  Reads reads;

 private:
  void lay_out_copy(const fs::path& dir) const {
    const fs::path copy = dir / kCopy;
    make_dirs(copy);
    for (const auto& [name, text] : inputs_) {
      if (text.starts_with("#!") || text.starts_with("\177ELF"))
        fs::permissions(dir / name, fs::perms::owner_exec, fs::perm_options::add);
    }
    for (const std::string& output : generator_.outputs)
      make_dirs(copy / fs::path(output.substr(0, output.find_first_of("*?["))).parent_path());
  }

  Fields collect(const fs::path& dir) const {
    const Value outputs = generator_.origin.find("outputs");
    Fields files;
    for (const std::string& path : list_files(dir / kCopy)) {
      const std::string text = read_file(dir / kCopy / path);
      const auto input = inputs_.find(fmt::format("{}/{}", kCopy, path));
      if (!generator_.makes(path)) {
        if (input == inputs_.end() ? is_native_source(path) : input->second != text) {
          outputs.fail(fmt::format("does not cover {}, which the generator wrote", path),
                       input == inputs_.end() ? "add it there"
                                              : "make it write a new file, and leave its inputs");
        }
        continue;
      }
      if (path.ends_with(".py")) {
        outputs.fail(fmt::format("covers {}, but only compilers see generated files", path),
                     "narrow it, and write a wheel's files with `before-pack`");
      }
      append(files, {{"path", path}, {"text", text}});
    }
    // For some archs there may be nothing to write.
    if (files.empty() && !generator_.mentions("{archs}"))
      outputs.fail("covers no file that the generator wrote", "give their paths from the root");
    return files;
  }

  const Generator& generator_;
  Command command_;
  Strings known_;
  std::map<std::string, std::string> inputs_;
};

}  // namespace

GeneratorHost::GeneratorHost() {
  // A shim such as pyenv's would choose another Python in the step's folder.
  const auto answer = output_of(
      {"python3", "-c", "import sys; print(sys.executable, sys.hexversion, *sys.path, sep='\\n')"});
  Strings folders = split(answer.value_or(""), "\n");
  std::string version;
  if (folders.size() >= 2) {
    python_ = folders[0];
    version = folders[1];
    folders.erase(folders.begin(), folders.begin() + 2);
  }
  append(folders, split(get_env("PATH"), ":"));
  digest_ = sha256_parts({python_, version, folders_digest(folders)});
  folders_ = std::move(folders);
}

Step GeneratorHost::step(const Generator& generator, const std::vector<Input>& inputs,
                         const fs::path& packages, const Cell& cell, const Archs& archs) const {
  Step step{.kind = "generate",
            .scope = cell.project->name,
            .origin = cell.project->root,
            .cell = cell.name(),
            .unit = generator.name,
            .env = generator_environment(),
            .outputs = {kGeneratedOutput}};
  for (const std::string& word : generator.command)
    step.argv.push_back(with_cell(word, cell, archs));
  if (is_one_of(step.argv[0], {"python", "python3"}) && !python_.empty()) step.argv[0] = python_;
  for (const auto& [name, value] : generator.env) step.env[name] = with_cell(value, cell, archs);
  Strings known = folders_;
  Strings tool{kRevision, digest_, join(generator.outputs, "\n")};
  if (step.argv[0].starts_with('/')) tool.push_back(sha256_file(step.argv[0]));
  if (!packages.empty()) {
    const std::string& dir = packages.native();
    std::string& search = step.env["PYTHONPATH"];
    search = search.empty() ? dir : fmt::format("{}:{}", dir, search);
    tool.push_back(folders_digest({dir}));
    known.push_back(dir);
  }
  step.tool = sha256_parts(tool);
  for (const Input& input : inputs)
    step.inputs.push_back({.name = fmt::format("{}/{}", kCopy, input.name), .text = input.text});
  const auto work = std::make_shared<GeneratorRun>(generator, step, known);
  step.action = [work](const fs::path& dir) { return work->run_in(dir); };
  step.inspect = [work](const Step&, const fs::path&, Exit&, const Trace&) { return work->reads; };
  return step;
}

GeneratorResult read_generated(const fs::path& output) {
  GeneratorResult result;
  std::string path;
  for (const auto& [name, value] : read_fields(output)) {
    if (name == "path") path = value;
    if (name == "text") result.files[path] = value;
    if (name == "missed") result.missed.push_back(value);
  }
  return result;
}

}  // namespace km
