#include "testing/python.hpp"

#include "base/embedded.hpp"
#include "base/machine.hpp"
#include "formats/document.hpp"
#include "pypack/pep508.hpp"

namespace km {

namespace {

// `installed` has each package's version and requirements. `path` holds those that led here.
bool is_met(const std::string& text, const Value& installed, MarkerEnvironment markers,
            Strings path = {}) {
  const auto wanted = Requirement::parse(text);
  if (!wanted) return false;
  if (contains(path, text) || !wanted->applies(markers)) return true;
  const Value found = installed.find(canonical_name(wanted->name));
  if (!found) return false;
  const auto version = PyVersion::parse(found.find("version").string());
  if (version && !wanted->specifiers.contains(*version)) return false;
  if (wanted->extras.empty()) return true;
  markers.extras = wanted->extras;
  path.push_back(text);
  return std::ranges::all_of(found.find("requires").strings(), [&](const std::string& need) {
    return is_met(need, installed, markers, path);
  });
}

}  // namespace

void prepend_path(Environment& env, const std::string& name, const fs::path& dir) {
  std::string& value = env[name];
  value = dir.string() + (value.empty() ? "" : ":" + value);
}

Environment Python::environment() const {
  Environment env = current_environment();
  env["PYTHONDONTWRITEBYTECODE"] = "1";
  if (managed) {
    // They could bring another Torch.
    env.erase("PYTHONPATH");
    env.erase("PYTHONHOME");
    env["VIRTUAL_ENV"] = executable.parent_path().parent_path();
    prepend_path(env, "PATH", executable.parent_path());
  } else if (env.contains("PYTHONPATH")) {
    Strings dirs = split(env["PYTHONPATH"], ":");
    for (std::string& dir : dirs) dir = fs::absolute(dir);
    env["PYTHONPATH"] = join(dirs, ":");
  }
  return env;
}

std::optional<Python> probe_python(const fs::path& program, bool managed,
                                   const Strings& requirements) {
  Python python{.executable = program, .managed = managed, .machine = this_machine()};
  Strings argv{program, "-c", std::string(embedded("testing/probe.py"))};
  append(argv, requirements);
  const Exit exit =
      run({.argv = argv, .env = python.environment(), .on_stderr = [](std::string_view) {}});
  const auto rows = lines(trim(exit.output));
  if (!exit.ok() || rows.empty()) return std::nullopt;
  // Start-up hooks may print first.
  const Value facts = parse_json(rows.back(), program.string() + "'s answer");
  python.executable = facts.find("executable").string();
  python.base = facts.find("base").string();
  Machine& machine = python.machine;
  machine.python = {facts.find("version").version(), facts.find("free-threaded").boolean_or(false)};
  machine.torch = facts.find("torch").optional_version();
  machine.backend = facts.find("backend").string_or("");
  machine.compute = facts.find("compute").string_or("");
  machine.cuda = parse_cuda_version(machine.compute);
  if (facts.find("abi").string_or("") == "cxx98") machine.torch_abi = StringAbi::cxx98;
  machine.tvm_ffi =
      Version::parse(facts.find("installed").find("apache-tvm-ffi").find("version").string_or(""));
  const auto markers = MarkerEnvironment::cpython(facts.find("release").string(), host_cpu());
  for (const std::string& text : requirements) {
    if (!is_met(text, facts.find("installed"), markers)) python.unmet.push_back(text);
  }
  return python;
}

}  // namespace km
