// The command line's grammar. The only file that sees CLI11, which is slow to compile.
#include <CLI/CLI.hpp>

#include "base/console.hpp"
#include "base/embedded.hpp"
#include "base/error.hpp"
#include "base/process.hpp"
#include "cli/settings.hpp"

namespace km::cli {
namespace {

class Parser {
 public:
  Parser() {
    app_.set_version_flag("--version", fmt::format("kernmill {}", program_version()));
    app_.require_subcommand(0, 1);
    add_init();
    add_matrix(command(app_, "plan", "Show the cells, what they share, and what is left out",
                       [this] { return plan(matrix_); }));
    add_build();
    add_lock();
    add_toolchain();
    add_cache();
  }

  bool json() const { return matrix_.json; }

  int run(int argc, char** argv) {
    try {
      app_.parse(argc, argv);
    } catch (const CLI::Success& done) {
      return app_.exit(done);
    } catch (const CLI::ParseError& error) {
      matrix_.json = contains(Strings(argv, argv + argc), "--json");
      if (!app_.get_subcommands().empty() || argc < 2 || argv[1][0] == '-') {
        const std::string name =
            app_.get_subcommands().empty() ? "" : app_.get_subcommands()[0]->get_name() + " ";
        throw InputError(error.what(), fmt::format("see `kernmill {}--help`", name));
      }
      Strings names;
      for (const CLI::App* known : app_.get_subcommands({})) names.push_back(known->get_name());
      throw InputError(fmt::format("there is no command `{}`", argv[1]), suggest(argv[1], names));
    }
    const CLI::App* chosen = &app_;
    while (!chosen->get_subcommands().empty()) chosen = chosen->get_subcommands()[0];
    if (chosen != &app_) return actions_.at(chosen)();
    console::print(app_.help());
    return 2;
  }

 private:
  CLI::App& command(CLI::App& parent, const char* name, const char* help,
                    std::function<int()> action) {
    CLI::App& app = *parent.add_subcommand(name, help);
    app.add_flag("--json", matrix_.json, "Print one JSON document");
    actions_[&app] = std::move(action);
    return app;
  }

  // One value for each use of the flag, so that a folder after it is not swallowed.
  static CLI::Option* list(CLI::App& app, const char* name, Strings& values, const char* help) {
    return app.add_option(name, values, help)->allow_extra_args(false)->type_name("LIST");
  }

  CLI::App& add_matrix(CLI::App& app) {
    app.add_option("DIR", matrix_.dirs, "Project folders (default: this one)");
    auto* torch = list(app, "--torch", matrix_.torch, "Torch versions, like 2.12,2.13 or 2.9.1");
    list(app, "--cuda", matrix_.cuda, "CUDA versions, like 12.9,13.0");
    list(app, "--backends", matrix_.backends, "Backends, like cpu,cuda");
    auto* cpu =
        list(app, "--cpu", matrix_.cpus, "x86_64, aarch64 or both (default: this machine's)");
    list(app, "--python", matrix_.python, "Python versions; one Hub variant serves them all");
    list(app, "--archs", matrix_.archs, "GPU archs, like 8.0,9.0a,12.0+PTX");
    auto* variant = list(app, "--variant", matrix_.variants, "Only these variants");
    app.add_flag("--local", matrix_.local, "The one cell for the active Python and GPU")
        ->excludes(torch, cpu, variant);
    app.add_option("--toolchain", matrix_.toolchain,
                   "Fetched compilers, or this machine's (default: pinned)")
        ->check(CLI::IsMember({"pinned", "host"}));
    app.add_flag("--locked", matrix_.locked, "Fail if kernmill.lock lacks a toolchain");
    app.add_flag("--offline", matrix_.offline, "Fail if a toolchain is not installed");
    // Accepted wherever there are cells, so that one set of flags serves every command.
    const std::string group = app.get_name() == "build" ? "Options" : "";
    app.add_option("-j,--jobs", build_.jobs, "Steps at a time (default: MAX_JOBS, else the cores)")
        ->check(CLI::Range(1, 4096).description(""))
        ->group(group);
    app.add_flag("-k,--keep-going", build_.keep_going, "Let other cells finish after one fails")
        ->group(group);
    app.add_flag("--plain", build_.plain, "Run each compiler whole, with no cache or sharing")
        ->group(group);
    return app;
  }

  void add_init() {
    CLI::App& app =
        command(app_, "init", "Start a project", [this] { return init(init_, json()); });
    app.add_option("DIR", init_.dir, "Its folder (default: this one)");
    app.add_option("--name", init_.name, "Its repository on the Hub")
        ->required()
        ->type_name("OWNER/NAME");
    list(app, "--backends", init_.backends, "cpu, cuda or both (default)");
    app.add_option("--framework", init_.framework, "(default: torch)")
        ->check(CLI::IsMember({"torch", "torch-stable", "tvm-ffi", "noarch"}));
    app.add_option("--license", init_.license, "(default: Apache-2.0)");
  }

  void add_build() {
    CLI::App& app = add_matrix(command(app_, "build", "Build every cell into the Hub layout",
                                       [this] { return build(matrix_, build_); }));
    app.add_option("--out", build_.out, "Where variants go (default: DIR/build)")->type_name("DIR");
    app.add_option("--report", build_.report, "Write what ran, as JSON")->type_name("FILE");
    app.add_option("--memory", build_.memory,
                   "For all running steps (default: 85% of what is free)")
        ->type_name("SIZE");
    app.add_option("--no-shortcuts", build_.no_shortcuts, "Do without narrowing, slicing or both")
        ->delimiter(',')
        ->allow_extra_args(false)
        ->check(CLI::IsMember({"narrowing", "slicing"}));
    app.add_flag("--explain", build_.explain, "Say why each step ran");
    // A flag takes a value only after `=`, so that a folder after it is not swallowed.
    app.add_flag("--timings", build_.timings,
                 "Show where the time went, as a page and a trace; or --timings=FILE.html");
    app.add_flag("--verify{all}", build_.verify,
                 "Compare with what --plain builds; --verify=lead takes one arch only")
        ->check(CLI::IsMember({"all", "lead"}))
        ->option_text("[=lead]")
        ->excludes("--plain");
  }

  void add_lock() {
    CLI::App& app = add_matrix(command(app_, "lock", "Pin the cells' toolchains in kernmill.lock",
                                       [this] { return lock(matrix_, update_, prune_); }));
    app.add_flag("--update", update_, "Move the pins to the newest packages")->excludes("--locked");
    app.add_flag("--prune", prune_, "Drop pins that these cells do not use")->excludes("--locked");
  }

  void add_toolchain() {
    const auto show = [this] { return toolchain_list(json()); };
    CLI::App& app = command(app_, "toolchain", "List, fetch and remove pinned toolchains", show);
    command(app, "list", "Show what is installed (default)", show);
    add_matrix(command(app, "install", "Fetch what a project's cells need",
                       [this] { return toolchain_install(matrix_); }));
    CLI::App& remove = command(app, "remove", "Delete toolchains",
                               [this] { return toolchain_remove(names_, all_, json()); });
    remove.add_option("NAME", names_, "As `list` shows them");
    remove.add_flag("--all", all_, "Every one");
  }

  void add_cache() {
    const auto show = [this] { return cache(std::nullopt, json()); };
    CLI::App& app = command(app_, "cache", "Show, trim and clear the step cache", show);
    command(app, "info", "Show its place and size (default)", show).alias("stats");
    command(app, "trim", "Drop the least recently used steps", [this] {
      return cache(size_.empty() ? cache_limit() : size_setting(size_, "--size"), json());
    }).add_option("--size", size_, "Down to this, like 5G (default: the limit)");
    command(app, "clear", "Drop every step", [this] { return cache(0, json()); }).alias("clean");
  }

  CLI::App app_{"Builds compute kernels for a whole matrix of Torch and CUDA versions.",
                "kernmill"};
  std::map<const CLI::App*, std::function<int()>> actions_;
  MatrixOptions matrix_;
  BuildOptions build_;
  InitOptions init_;
  Strings names_;
  std::string size_;
  bool update_ = false;
  bool prune_ = false;
  bool all_ = false;
};

}  // namespace

int run(int argc, char** argv) {
  catch_interrupts();
  Parser parser;
  const auto fail = [&](int status, const std::string& message, const std::string& hint) {
    console::status({});
    console::error(message, hint);
    if (parser.json()) print(to_json(Value::table().set("error", message).set("hint", hint)));
    return status;
  };
  try {
    return parser.run(argc, argv);
  } catch (const Interrupted&) {
    return fail(128 + interrupted(), "interrupted", "finished steps are kept: run again to go on");
  } catch (const InputError& error) {
    return fail(2, error.what(), error.hint());
  } catch (const Error& error) {
    return fail(1, error.what(), error.hint());
  } catch (const std::exception& error) {
    return fail(1, error.what(), "");
  }
}

}  // namespace km::cli
