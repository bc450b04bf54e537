#include "toolchain/clients.hpp"

#include <chrono>

#include "base/command_log.hpp"
#include "base/console.hpp"
#include "base/embedded.hpp"
#include "base/error.hpp"
#include "base/hash.hpp"
#include "base/locks.hpp"
#include "base/machine.hpp"
#include "base/process.hpp"
#include "base/url.hpp"
#include "formats/tokens.hpp"
#include "formats/version.hpp"

namespace km {
namespace {

// A wheel's headers are the same for every Python; this one has a wheel of every Torch.
constexpr const char* kWheelPython = "3.12";
constexpr const char* kRattler = "py-rattler==0.30.0";

std::string channel() {
  const std::string named = get_env("KERNMILL_CONDA_CHANNEL");
  return named.empty() ? "conda-forge" : named;
}

// kernmill's wheel names its own, which has pip and is recent where the system's may not be.
std::string client_python() {
  const std::string named = get_env("KERNMILL_PYTHON");
  return named.empty() ? "python3" : named;
}

// Returns the client's stdout.
std::string run_client(Strings argv, Environment env, const fs::path& work,
                       const std::string& title) {
  using Clock = std::chrono::steady_clock;
  env["TMPDIR"] = work;
  env.merge(without_tokens(current_environment()));
  std::string errors;
  const uint64_t before = tree_size(work);
  const std::chrono::seconds interval(console::is_terminal() ? 1 : 10);
  const auto show_progress = [&, next = Clock::now() + interval](pid_t) mutable {
    if (Clock::now() < next) return true;
    const std::string row = fmt::format("fetching {}: {} so far", title,
                                        format_size(std::max(tree_size(work), before) - before));
    if (console::is_terminal()) {
      console::status({row});
    } else {
      console::print(row);
    }
    next = Clock::now() + interval;
    return true;
  };
  log_command("+", argv);
  const Exit exit = run({.argv = std::move(argv),
                         .env = env,
                         .on_stderr = [&](std::string_view piece) { errors += piece; },
                         .on_tick = show_progress});
  console::status({});
  if (exit.ok()) return exit.output;
  if (has(exit.output, "\"solver_problems\"")) {
    const Strings problems =
        parse_json(exit.output, "the conda client's answer").find("solver_problems").strings();
    throw Error(fmt::format("the channel has no packages that make up {}\n  {}", title,
                            hide_secrets(join(problems, "\n  "))),
                "choose another version, or list other packages in the version table");
  }
  const auto rows = lines(errors += exit.output);
  const Strings tail(rows.end() - std::min<std::ptrdiff_t>(std::ssize(rows), 12), rows.end());
  throw Error(fmt::format("cannot fetch {}\n  {}", title, hide_secrets(join(tail, "\n  "))),
              "check the network and your pip and conda settings, or use `--toolchain host`");
}

Strings pip() {
  for (const Strings& argv : {Strings{client_python(), "-m", "pip"},
                              {"python3", "-m", "pip"},
                              {"pip3"},
                              {"pip"},
                              {"/usr/bin/python3", "-m", "pip"},
                              {"uv", "tool", "run", "pip"}}) {
    Strings probe = argv;
    probe.emplace_back("--version");
    if (output_of(probe)) return argv;
  }
  throw Error("pinned toolchains are fetched with pip, which is not installed",
              "install it, for example with `apt install python3-pip`");
}

void run_pip(const Strings& args, const fs::path& work, const std::string& title,
             Environment env = {{"PIP_NO_DEPS", "1"}}, Strings argv = pip()) {
  append(argv, args);
  if (!contains(args, kOrFromSource)) argv.emplace_back("--only-binary=:all:");
  append(argv, {"--quiet", "--no-input", "--no-cache-dir", "--disable-pip-version-check"});
  env.insert({{"PIP_REQUIRE_VIRTUALENV", "0"}, {"PIP_USER", "0"}});
  run_client(argv, env, work, title);
}

void run_pip_for(const fs::path& python, const Strings& args, Environment env, const fs::path& work,
                 const std::string& title) {
  // --python came with pip 22.3, and Ubuntu 22.04 has 22.0. That one can fetch its successor.
  Strings program = pip();
  Strings ask = program;
  ask.emplace_back("--version");
  const Strings words = split(output_of(ask).value_or(""), " ");
  const auto version = Version::parse(words.size() > 1 ? words[1] : "");
  std::optional<ScratchDir> newer;
  if (version && *version < Version(22, 3)) {
    run_pip({"install", "--target", newer.emplace(work).path(), "pip>=22.3"}, work, "a newer pip");
    program = {python, newer->path() / "pip"};
  }
  append(program, {"--python", python});
  // pip would take what PYTHONPATH holds for installed.
  env["PYTHONPATH"] = "";
  run_pip(args, work, title, env, program);
}

Package package_of(const Value& record, const char* build_key) {
  return {record.find("name").string(), record.find("version").string(),
          record.find(build_key).string(), record.find("sha256").string_or("")};
}

}  // namespace

std::string conda_subdir(const std::string& cpu) {
  return cpu == "x86_64" ? "linux-64" : "linux-" + cpu;
}

CondaClient::CondaClient(fs::path work, const fs::path& home, std::string title)
    : work_(std::move(work)), title_(std::move(title)) {
  for (const std::string& name : Strings{"micromamba", get_env("MAMBA_EXE"), "mamba", "conda"}) {
    if (program_.empty() && !name.empty()) program_ = find_program(name);
  }
  if (!program_.empty()) return;
  rattler_ = home / fmt::format(".{}", kRattler);
  if (is_dir(rattler_)) return;
  run_pip({"install", "--target", work_ / "rattler", kRattler}, work_, "a conda client");
  swap_in(work_ / "rattler", rattler_);
}

std::string CondaClient::call(Strings argv, const Strings& specs) const {
  Environment env{{"CONDA_PKGS_DIRS", work_ / "packages"},
                  {"CONDA_REGISTER_ENVS", "false"},
                  {"MAMBA_REGISTER_ENVS", "false"},
                  {"CONDA_SUBDIR", conda_subdir()},
                  // Only headers and compilers are wanted, so a driver's version is no concern.
                  {"CONDA_OVERRIDE_CUDA", ""}};
  if (program_.empty()) {
    write_file(work_ / "client.py", embedded("rattler_client.py"));
    argv.insert(argv.begin(), {client_python(), work_ / "client.py", channel(), conda_subdir()});
    env["PYTHONPATH"] = rattler_;
  } else {
    argv.insert(argv.begin(), {program_, "create", "--yes", "--quiet", "--json",
                               "--override-channels", "--channel", channel()});
  }
  append(argv, specs);
  return run_client(argv, env, work_, title_);
}

std::vector<Package> CondaClient::solve(const Strings& specs) const {
  const Value plan = parse_json(
      call(program_.empty() ? Strings{"solve"} : Strings{"--dry-run", "--prefix", work_ / "none"},
           specs),
      "the conda client's answer");
  std::vector<Package> packages;
  for (const Value& record : plan.find("actions").find("LINK").items()) {
    packages.push_back(package_of(record, "build_string"));
  }
  return packages;
}

std::vector<Package> CondaClient::install(const std::vector<Package>& packages,
                                          const fs::path& prefix) const {
  Strings specs;
  specs.reserve(packages.size());
  for (const Package& p : packages) specs.push_back(join({p.name, p.version, p.build}, "="));
  call(program_.empty() ? Strings{"install", prefix} : Strings{"--no-deps", "--prefix", prefix},
       specs);
  std::vector<Package> installed;
  for (const Package& p : packages) {
    const fs::path record =
        prefix / "conda-meta" / (join({p.name, p.version, p.build}, "-") + ".json");
    installed.push_back(package_of(parse_json(read_file(record), record), "build"));
  }
  fs::remove_all(prefix / "conda-meta");
  return installed;
}

fs::path download_wheel(const std::string& requirement, const std::string& cpu,
                        const std::string& tags, const fs::path& work, const std::string& title) {
  // Tags are "[build-]python-abi-platforms".
  const Strings parts = split(tags, "-");
  const bool pinned = parts.size() >= 3 && parts[parts.size() - 3].starts_with("cp");
  const fs::path dir = work / "wheel";
  fs::remove_all(dir);
  Strings args{"download", "--dest", dir, "--python-version",
               pinned ? parts[parts.size() - 3].substr(2) : kWheelPython};
  for (const std::string& platform : pinned ? split(parts.back(), ".")
                                     : cpu.starts_with("win")
                                         ? Strings{cpu}
                                         : Strings{"manylinux_2_28_" + cpu, "manylinux2014_" + cpu,
                                                   "manylinux1_" + cpu, "linux_" + cpu}) {
    append(args, {"--platform", platform});
  }
  args.push_back(requirement);
  run_pip(args, work, title);
  const Strings files = list_files(dir);
  if (files.size() != 1) throw Error(fmt::format("pip saved no wheel for {}", requirement));
  return dir / files[0];
}

void download_wheels(const fs::path& python, const Strings& requirements, const fs::path& dir,
                     const fs::path& work, const std::string& title) {
  Strings args{"download", "--dest", dir};
  append(args, requirements);
  run_pip_for(python, args, {}, work, title);
}

Package package_of_wheel(const fs::path& file) {
  const Strings parts = split(file.stem().string(), "-");
  return {parts.at(0), parts.at(1), join({parts.begin() + 2, parts.end()}, "-"), sha256_file(file)};
}

void install_wheels(const fs::path& python, const Strings& requirements, const std::string& index,
                    const fs::path& work, const std::string& title) {
  Strings args{"install", "--no-warn-script-location"};
  append(args, requirements);
  run_pip_for(python, args, index.empty() ? Environment() : Environment{{"PIP_INDEX_URL", index}},
              work, title);
}

}  // namespace km
