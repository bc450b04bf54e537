#include "dropin/backend_run.hpp"

#include <sys/mman.h>

#include <chrono>

#include "base/console.hpp"
#include "base/url.hpp"
#include "dropin/cell_tools.hpp"
#include "dropin/habits.hpp"
#include "engine/preload.hpp"
#include "formats/tokens.hpp"
#include "launcher/hooked_run.hpp"
#include "pipeline/settings.hpp"

namespace km {
namespace {

struct NeedsRealTorch : std::runtime_error {
  using std::runtime_error::runtime_error;
};

Fd file_in_memory(std::string_view text) {
  Fd file(memfd_create("kernmill-cell", MFD_CLOEXEC));
  if (!file) throw_errno("prepare", "the cell");
  write_all(file, text, "the cell's orders");
  return file;
}

// A compiler's first errors, which Python's traceback pushes far from the end, and then the end.
std::string excerpt_of(std::string_view output) {
  constexpr size_t kErrors = 8;
  constexpr size_t kLast = 12;
  constexpr size_t kWidth = 300;
  const auto all = lines(trim(output));
  Strings shown;
  for (size_t i = 0; i < all.size(); ++i) {
    const bool is_error = has_any(all[i], {"error:", "error #", "CMake Error", "nvcc fatal"});
    if (i + kLast >= all.size() || (is_error && shown.size() < kErrors))
      shown.push_back("  " + hide_secrets(std::string(all[i].substr(0, kWidth))));
  }
  return join(shown, "\n");
}

// setuptools only warns of one that is optional.
Strings failed_extensions(std::string_view output) {
  constexpr std::string_view kStart = "building extension \"";
  Strings names;
  for (std::string_view line : lines(output)) {
    if (!has(line, kStart) || !has(line, "\" failed")) continue;
    line.remove_prefix(line.find(kStart) + kStart.size());
    append_new(names, {std::string(line.substr(0, line.find('"')))});
  }
  return names;
}

// A file that was compiled ahead is a hit when its turn comes, which saves nothing.
std::vector<Launch> without_second_turns(std::vector<Launch> launches, const Ledger& ledger) {
  for (const auto& [command, source] : ledger.of(Event::ahead)) {
    const auto hit =
        std::find_if(launches.rbegin(), launches.rend(), [&name = source](const Launch& launch) {
          return launch.command == name && launch.ran == 0;
        });
    if (hit != launches.rend() && std::ranges::count(launches, source, &Launch::command) > 1)
      launches.erase(std::next(hit).base());
  }
  return launches;
}

// One try at a cell, from a fresh copy of the project.
class BackendAttempt {
 public:
  BackendAttempt(const Snapshot& sources, const Survey& survey, const Cell& cell,
                 const Toolchain& toolchain, const WorkFolder& work, const BackendOptions& options)
      : survey_(survey),
        cell_(cell),
        work_(work),
        options_(options),
        pinned_(toolchain.pinned()),
        python_(cell, toolchain, work, options.offline) {
    work.clear();
    const fs::path copy = work / name_for_copy(sources.top, sources.root());
    root_ = copy_of(sources, copy).root();
    env_ = without_tokens(current_environment());
    Orders orders = lay_out_compilers(cell, toolchain, work, env_);
    orders.project = copy;
    orders.archs_named = options.archs_named;
    orders.plain = options.plain;
    for (const char* name : {"KERNMILL_SHARED_CACHE_TOKEN", "KERNMILL_REMOTE_HEADERS"}) {
      if (!get_env(name).empty()) orders.secrets[name] = get_env(name);
    }
    orders_ = file_in_memory(orders.json());
    python_.enter(env_);
    add_settings();
    env_ = hooks_.added_to(std::move(env_));
  }

  BackendResult build(bool real_torch) {
    stand_in_ = pinned_ && cell_.needs.torch && !real_torch;
    Strings requirements = survey_.requirements;
    append(requirements, habitual_requirements(survey_));
    append(requirements, options_.requirements);
    requirements = requirements_less_torch(requirements);
    python_.provide(requirements, real_torch);
    if (pinned_) {
      const size_t known = requirements.size();
      append_new(requirements, requirements_less_torch(call("requires")));
      if (requirements.size() > known) python_.provide(requirements, real_torch);
    }
    make_dirs(work_ / "wheel");
    const fs::path wheel = work_ / "wheel" / call("wheel").at(0);
    return {wheel, ledger(), without_second_turns(hooks_.launches(), ledger()), passed_over_};
  }

 private:
  void add_settings() {
    const Environment switches = habitual_switches(survey_, cell_.archs(), options_.jobs);
    for (const auto& [name, value] : switches) env_[name] = value;
    // CMAKE_ARGS is shown without the user's own, which may hold a secret.
    const std::string own = " " + get_env("CMAKE_ARGS");
    Strings shown = assignments(switches);
    for (std::string& text : shown) {
      if (text.ends_with(own)) text.resize(text.size() - own.size());
    }
    if (!shown.empty())
      console::print(fmt::format("{}: setting {}", cell_.name(), join(shown, " ")));
    env_["MAX_JOBS"] = env_["CMAKE_BUILD_PARALLEL_LEVEL"] = std::to_string(options_.jobs);
    // A Makefile's $(PWD) would lead back to the user's folder.
    env_["PWD"] = env_["OLDPWD"] = root_;
    make_dirs(env_["TMPDIR"] = work_ / "tmp");
    // scikit-build-core's would have a random name.
    env_["SKBUILD_BUILD_DIR"] = work_ / "build";
    env_["GIT_CEILING_DIRECTORIES"] = work_.path();
    // CMake would put ccache, or a second launcher, before the compilers.
    std::erase_if(env_,
                  [](const auto& entry) { return entry.first.ends_with("_COMPILER_LAUNCHER"); });
    env_[kOrdersVariable] = shared_path(orders_);
    env_[kLedgerVariable] = shared_path(ledger_);
  }

  Ledger ledger() const { return Ledger(read_file(shared_path(ledger_))); }

  std::function<bool(pid_t)> progress() const {
    using Clock = std::chrono::steady_clock;
    const std::chrono::seconds interval(console::is_terminal() ? 1 : 60);
    return [this, interval, next = Clock::now() + interval](pid_t) mutable {
      if (Clock::now() < next) return true;
      next = Clock::now() + interval;
      Strings sources;
      for (const Launch& launch : hooks_.launches()) {
        if (launch.bypass.empty()) sources.push_back(launch.command);
      }
      drop_repeats(sources);
      const std::string row =
          fmt::format("{}: {} compiled so far", cell_.name(), count_of(sources.size(), "file"));
      console::is_terminal() ? console::status({row}) : console::print(row);
      return true;
    };
  }

  Strings call(const char* hook) {
    const fs::path answer = work_ / "answer.json";
    fs::remove(answer);
    write_file(work_ / "request.json",
               to_json(Value::table()
                           .set("hook", hook)
                           .set("backend", survey_.backend)
                           .set("path", survey_.backend_path)
                           .set("settings", options_.settings)
                           .set("jobs", options_.plain ? 1 : static_cast<int>(options_.jobs))
                           .set("folder", (work_ / "wheel").native())
                           .set("answer", answer.native())));
    Strings argv = python_.backend_caller();
    argv.push_back(work_ / "request.json");
    std::string output;
    const auto collect = [&](std::string_view piece) {
      output += piece;
      if (options_.verbose) std::fwrite(piece.data(), 1, piece.size(), stderr);
    };
    const Exit exit = run({.argv = argv,
                           .env = env_,
                           .cwd = root_,
                           .on_stderr = collect,
                           .on_tick = options_.verbose ? nullptr : progress()});
    console::status({});
    // A script may have gone on after the program that asked for it ended.
    if (const auto lacking = ledger().of(Event::torch); !lacking.empty())
      throw NeedsRealTorch("it uses " + lacking.begin()->first);
    if (exit.ok() && is_file(answer)) {
      passed_over_ = failed_extensions(exit.output + output);
      return read_json(answer).strings();
    }
    if (stand_in_ &&
        has_any(output, {"undefined reference to `c10::", "undefined reference to `at::",
                         "undefined reference to `torch::", "undefined symbol: "}))
      throw NeedsRealTorch("it links or runs a program that uses Torch");
    fail(exit.output + output);
  }

  [[noreturn]] void fail(const std::string& output) const {
    const fs::path log = cache_dir() / (cell_.project->name + ".log");
    write_file(log, output);
    const char* way = !has(output, "No module named ")         ? ""
                      : !pinned_                               ? "install that module; "
                      : has(output, "No module named 'torch'") ? "name a Torch with --torch; "
                                                               : "name its package with --with; ";
    const char* above = has(output, "../") && has(output, "No such file")
                            ? "if it needs files above its folder, pass --copy-from; "
                            : "";
    throw Error(fmt::format("its backend, {}, failed\n{}", survey_.backend, excerpt_of(output)),
                fmt::format("{}{}the whole output is in {}", way, above, display_path(log)));
  }

  const Survey& survey_;
  const Cell& cell_;
  const WorkFolder& work_;
  const BackendOptions& options_;
  bool pinned_;
  bool stand_in_ = false;
  CellPython python_;
  Hooks hooks_;
  Fd orders_;
  Fd ledger_ = file_in_memory("");
  fs::path root_;
  Environment env_;
  Strings passed_over_;
};

}  // namespace

BackendResult run_backend(const Snapshot& sources, const Survey& survey, const Cell& cell,
                          const Toolchain& toolchain, const WorkFolder& work,
                          const BackendOptions& options) {
  try {
    return BackendAttempt(sources, survey, cell, toolchain, work, options).build(false);
  } catch (const NeedsRealTorch& reason) {
    console::print(
        fmt::format("{}: starting again with the real Torch: {}", cell.name(), reason.what()));
  }
  return BackendAttempt(sources, survey, cell, toolchain, work, options).build(true);
}

}  // namespace km
