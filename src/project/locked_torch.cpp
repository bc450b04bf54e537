// The lock is installed on paper, for one Python and CPU. If that brings no Torch and the project
// chose no extra or group, each is tried in turn, and all that bring one must agree. A lock has no
// field for CUDA, so `build_tag` goes through the clues, the best first. An sdist cannot reach the
// repository's lock, and carries a small one that holds the answers.
#include "project/locked_torch.hpp"

#include <set>

#include "base/embedded.hpp"
#include "base/error.hpp"
#include "formats/variant.hpp"
#include "project/checkout.hpp"
#include "project/distribution.hpp"
#include "pypack/python_lock.hpp"
#include "pypack/wheel_name.hpp"

namespace km {
namespace {

constexpr const char* kOrFlags = "or name the cell with --torch and --cuda";

struct Question {
  const LockSource& source;
  const PythonLock& lock;
  const std::string& cpu;
  Version python;

  [[noreturn]] void fail(std::string_view problem, std::string_view hint) const {
    throw InputError(fmt::format("{} {} for Python {} on {}", display_path(source.file), problem,
                                 python.str(), cpu),
                     fmt::format("{}, {}", hint, kOrFlags));
  }
};

// A Torch that the lock may install.
struct Candidate {
  LockedPackage torch;
  std::map<std::string, std::string> beside;  // versions of all that is installed with it
  std::string choice;                         // the setting that leads to it, if one is needed
};

PythonLock open_lock(const LockSource& source) {
  if (!is_file(source.file)) {
    source.origin.fail(fmt::format("names {}, which is not a file", display_path(source.file)),
                       fmt::format("give its path from pyproject.toml, {}", kOrFlags));
  }
  PythonLock lock(read_toml(source.file));
  const auto check = [&](const char* key, const Strings& wanted, const Strings& known) {
    for (const std::string& name : wanted) {
      if (contains(known, name)) continue;
      source.origin.find(key).fail(
          fmt::format("has \"{}\", which {} does not know", name, display_path(source.file)),
          suggest(name, known));
    }
  };
  check("extras", source.extras, lock.extras());
  check("groups", source.groups, lock.groups());
  return lock;
}

// Of the newest patch that the lock allows.
MarkerEnvironment environment_of(const Question& question) {
  const SpecifierSet allowed = question.lock.python();
  for (int patch = 40; patch >= 0; --patch) {
    const std::string python = fmt::format("{}.{}", question.python.str(), patch);
    if (allowed.contains(PyVersion::parse(python).value())) {
      return MarkerEnvironment::cpython(python, question.cpu);
    }
  }
  question.fail(fmt::format("is for Python {}, and so has no Torch", allowed.str()),
                "choose another Python with --python");
}

std::vector<Candidate> find_candidates(const Question& question) {
  std::vector<Candidate> found;
  MarkerEnvironment environment = environment_of(question);
  const auto look = [&](const Strings& extras, const Strings& groups, const std::string& choice) {
    environment.extras = extras;
    environment.dependency_groups = groups;
    const auto installed = question.lock.install(environment);
    std::map<std::string, std::string> versions;
    for (const LockedPackage& package : installed) versions[package.name] = package.version;
    for (const LockedPackage& package : installed) {
      if (package.name == "torch") found.push_back({package, versions, choice});
    }
  };
  look(question.source.extras, question.source.groups, "");
  if (found.empty() && question.source.extras.empty() && question.source.groups.empty()) {
    for (const auto& name : question.lock.extras()) look({name}, {}, "extras = [\"" + name + "\"]");
    for (const auto& name : question.lock.groups()) look({}, {name}, "groups = [\"" + name + "\"]");
  }
  return found;
}

bool suits(const WheelName& wheel, const Question& question) {
  const std::string python = "cp" + question.python.compact();
  return std::ranges::any_of(wheel.platform,
                             [&](const std::string& tag) {
                               return tag == "any" ||
                                      (has(tag, "linux") && tag.ends_with(question.cpu));
                             }) &&
         (contains(wheel.python, python) || contains(wheel.python, "py3") ||
          contains(wheel.abi, "abi3"));
}

bool is_build_tag(const std::string& text) {
  return text == "cpu" || starts_with_any(text, {"rocm", "xpu"}) ||
         (text.starts_with("cu") && parse_cuda_version(text));
}

// "cu128" if the CUDA runtime among `versions` is of one series, else empty.
std::string runtime_tag(const std::map<std::string, std::string>& versions) {
  std::set<std::string> tags;
  for (const auto& [name, text] : versions) {
    if (name != "cuda-toolkit" && !name.starts_with("nvidia-cuda-runtime")) continue;
    const Strings parts = split(text, "=.");
    if (parts.size() >= 2) tags.insert("cu" + parts[0] + parts[1]);
  }
  return tags.size() == 1 ? *tags.begin() : "";
}

// "cpu", "cu128" or the like, from the best clue that the lock has; empty if it has none.
std::string build_tag(const Candidate& candidate, const PyVersion& version, const Version& series,
                      const std::string& cpu) {
  const Strings index = split(candidate.torch.index, "/");
  const Value known = parse_toml(embedded("packaging.toml"), "packaging.toml");
  for (const std::string& clue :
       {version.local.substr(0, version.local.find('.')), index.empty() ? "" : index.back(),
        runtime_tag(candidate.torch.dependencies),
        known.find("unlabelled-torch").find(series.str()).find(cpu).string_or(""),
        runtime_tag(candidate.beside)}) {
    if (is_build_tag(clue)) return clue;
  }
  return "";
}

LockedTorch read_candidate(const Candidate& candidate, const Question& question) {
  const LockedPackage& torch = candidate.torch;
  const auto version = PyVersion::parse(torch.version);
  const auto release = version ? Version::parse(version->without_local().str()) : std::nullopt;
  if (!version || !release) {
    question.fail(fmt::format("has torch {}, which is not a final release,", torch.version),
                  "lock a released Torch");
  }
  if (!torch.wheels.empty() && std::ranges::none_of(torch.wheels, [&](const std::string& name) {
        return suits(WheelName::parse(name).value(), question);
      })) {
    question.fail(fmt::format("has no wheel of torch {}", torch.version),
                  "choose another --python or --cpu");
  }
  const std::string tag = build_tag(candidate, *version, release->series(), question.cpu);
  if (tag.empty()) {
    question.fail(fmt::format("does not say which CUDA torch {} has", torch.version),
                  "lock a Torch with a label, such as +cu130");
  }
  if (tag != "cpu" && !tag.starts_with("cu")) {
    question.fail(fmt::format("has a Torch for {}", tag), "lock one for CUDA or the CPU");
  }
  return {*release, parse_cuda_version(tag)};
}

LockedTorch answer(const Question& question) {
  const auto candidates = find_candidates(question);
  if (candidates.empty()) question.fail("has no Torch", "add it to that project and lock again");
  const auto same = [&](const Candidate& other) {
    return other.torch.version == candidates[0].torch.version &&
           other.torch.index == candidates[0].torch.index;
  };
  if (std::ranges::all_of(candidates, same)) return read_candidate(candidates[0], question);
  Strings versions;
  Strings choices;
  for (const Candidate& candidate : candidates) {
    versions.push_back(candidate.torch.version);
    if (!candidate.choice.empty()) append_new(choices, {"`" + candidate.choice + "`"});
  }
  question.fail(fmt::format("is ambiguous: it has torch {}", join(versions, " and ")),
                choices.empty() ? "make its markers or extras exclude each other"
                                : fmt::format("write `from-lock = {{ file = ..., ... }}` with {}",
                                              join(choices, " or ")));
}

Strings canonical_names(const Value& list) {
  Strings names;
  for (const std::string& name : list.strings()) append_new(names, {canonical_name(name)});
  return names;
}

}  // namespace

LockSource read_lock_source(const Value& setting, const fs::path& root) {
  LockSource source{.origin = setting};
  const bool table = setting.type() == Value::Type::table;
  if (table) {
    setting.allow_only({"file", "extras", "groups"});
    source.extras = canonical_names(setting.find("extras"));
    source.groups = canonical_names(setting.find("groups"));
  }
  source.file = (root / read_path(table ? setting.require("file", "\"uv.lock\"") : setting))
                    .lexically_normal();
  if (is_sdist(root)) return {.file = root / kSdistLock, .origin = setting};
  return source;
}

LockedTorch locked_torch(const LockSource& source, const std::string& cpu, const Version& python) {
  return answer({source, open_lock(source), cpu, python.series()});
}

std::string sdist_lock(const LockSource& source) {
  const PythonLock lock = open_lock(source);
  std::string entries;
  std::optional<InputError> failure;
  for (const std::string& cpu : known_cpus()) {
    for (int minor = 9; minor <= 16; ++minor) {
      try {
        const LockedTorch found = answer({source, lock, cpu, Version(3, minor)});
        entries += fmt::format(
            "\n[[packages]]\nname = \"torch\"\nversion = \"{}+{}\"\n"
            "marker = \"platform_machine == '{}' and python_version == '3.{}'\"\n",
            found.torch.str(), found.cuda ? "cu" + found.cuda->compact() : "cpu", cpu, minor);
      } catch (const InputError& error) {
        // Most locks serve only some of these, so keep the reason that says most.
        if (!failure || has(failure->what(), "is for Python")) failure = error;
      }
    }
  }
  if (entries.empty()) throw InputError(failure.value());
  return fmt::format(
      "# The Torch of {}, as kernmill read it for this sdist.\nlock-version = \"1.0\"\n{}",
      source.file.filename().string(), entries);
}

}  // namespace km
