#include "launcher/launch.hpp"

#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <set>

#include "base/console.hpp"
#include "base/error.hpp"
#include "base/machine.hpp"
#include "compile/compile.hpp"
#include "compile/stand_in.hpp"
#include "engine/shared_budget.hpp"
#include "launcher/depfile.hpp"
#include "launcher/hooked_run.hpp"
#include "launcher/journal.hpp"
#include "launcher/places.hpp"
#include "pipeline/backing.hpp"
#include "pipeline/settings.hpp"
#include "preload/notes.hpp"
#include "toolchain/host.hpp"

namespace km {
namespace {

// Trimming looks at every file of the cache, so only one in this many does it.
constexpr int kLaunchesToATrim = 64;
// As a shell has it.
constexpr int kNotFound = 127;

// Builds pass tokens as the values of macros.
Launch without_defined_values(const Strings& argv, std::string reason) {
  Strings words;
  std::string before;
  for (const Flag& flag : parse_flags(argv)) {
    if (flag.forwarded) continue;
    const std::string spelling = join(flag.words, " ");
    const bool defines = (flag.has(kDefines | kForwards) && has(spelling, "-D")) ||
                         has(spelling, "-define-macro") || before.ends_with("-define-macro");
    const size_t equals = defines ? spelling.find('=') : std::string::npos;
    words.push_back(equals == std::string::npos ? spelling : spelling.substr(0, equals) + "=***");
    if (equals != std::string::npos) reason = replace_all(reason, spelling, words.back());
    before = spelling;
  }
  return {join(words, " "), reason};
}

std::optional<uint64_t> memory_setting() {
  const std::string text = get_env(kMemoryVariable);
  return text.empty() ? std::nullopt : std::optional(size_setting(text, kMemoryVariable));
}

// A compiler would report a missing folder, and write through a link or to a device.
void require_plain_place(const fs::path& file) {
  const fs::file_type type = fs::symlink_status(file).type();
  if (!is_dir(fs::absolute(file).parent_path()) || file == "-" ||
      (type != fs::file_type::regular && type != fs::file_type::not_found))
    throw Error(fmt::format("{} is no plain file", file.string()));
}

// The user's own locale chooses the quotes in messages. Their language must stay English to be
// read.
Environment compiler_environment(Environment env) {
  env.erase("LC_ALL");
  for (const char* name : {"LANG", "LC_CTYPE", "LC_ALL"}) {
    if (!get_env(name).empty()) env["LC_CTYPE"] = get_env(name);
  }
  // An empty one differs from none.
  for (const char* name : {"GCC_COLORS", "TZ"}) {
    if (const char* value = std::getenv(name)) env[name] = value;
  }
  if (get_env("SOURCE_DATE_EPOCH").empty()) env.erase("SOURCE_DATE_EPOCH");
  return env;
}

// Torch's headers are no system headers here, so nvcc would also fail on code that a cut drops.
bool fails_on_device_warnings(const Flags& flags) {
  return std::ranges::any_of(flags, [](const Flag& flag) {
    const std::string spelling = join(flag.words, " ");
    return has_any(spelling, {"diag-error", "diag_error", "promote_warnings"}) ||
           (!flag.forwarded && starts_with_any(spelling, {"-Werror", "--Werror"}));
  });
}

Compile compile_for(const CompileCommand& command, const Places& places, FileDigests& digests,
                    CompileNotes& notes) {
  const bool cuda = command.invocation.language == Language::cuda;
  const std::string& compiler = command.invocation.driver[0];
  const Toolchain tools = cuda ? given_toolchain(command.host_compiler, compiler, digests)
                               : given_toolchain(compiler, "", digests);
  const std::string name =
      fs::absolute(command.invocation.source).lexically_proximate(fs::current_path());
  const std::string object = fs::path(command.object).filename();
  // With -rdc, the module id must differ between all objects of a link.
  const bool relocatable = !relocatable_flag(command.invocation.flags).empty();
  Compile compile{
      .command = places.invocation,
      .blank = {.scope = "cc " + object,
                .unit = relocatable
                            ? fmt::format("{} of {}", fs::absolute(command.object).native(), name)
                            : name,
                .tool = tools.gcc.id,
                .env = compiler_environment(tools.env),
                .paths = places.real,
                .huge_pages = true,
                .trouble = compiler_trouble},
      .toolkit = cuda ? tools.cuda->id : "",
      .program = digests.of(own_program()),
      .subject = name,
      .torch_headers = places.torch_headers,
      .notes = &notes,
      .real_paths = true,
      .stands_in = places.shown};
  compile.command.driver =
      cuda ? Strings{tools.cuda->nvcc, "-ccbin", tools.gcc.cxx} : Strings{tools.gcc.cxx};
  if (!places.torch_headers.empty() && !fails_on_device_warnings(command.invocation.flags))
    compile.cuts = {true, true, kLibraryMounts};
  return compile;
}

// Those that the object came from, in the compiler's order. A shortcut that was given up is not.
std::set<StepId> steps_behind(const Graph& graph, StepId last) {
  std::set<StepId> steps{last};
  for (std::vector<StepId> open{last}; !open.empty();) {
    const Step& step = graph[open.back()];
    if (step.replaced_by) steps.erase(open.back());
    open.pop_back();
    for (const StepId needed : step.dependencies()) {
      if (steps.insert(needed).second) open.push_back(needed);
    }
  }
  return steps;
}

Launch compile_in_steps(const CompileCommand& command, Jobserver& jobserver) {
  // A pipe gives its text only once.
  if (!is_file(command.invocation.source)) throw Error("its source is no plain file");
  require_plain_place(command.object);
  if (command.depfile) require_plain_place(command.depfile->path);
  const Places places = place(command.invocation);
  StepCache cache(cache_dir());
  const unsigned jobs = job_count(0, kJobsVariable);
  SharedBudget budget(cache_dir() / kCacheLayout / "budget", jobs, memory_setting(), jobserver);
  RunOptions options{.jobs = jobs, .runner = &budget};
  Backing backing(cache, shared_place({}), farm::Contact::when_needed, options);

  CompileNotes notes;
  const std::vector compiles{compile_for(command, places, cache.digests(), notes)};
  Graph graph;
  const Output object = add_compiles(graph, compiles, cache, options).at(0);
  if (!graph.back().uncached.empty()) throw Error(graph.back().uncached);
  Observer silent;
  Scheduler scheduler(graph, cache, options, silent);
  const bool compiled = scheduler.run();
  backing.finish();
  for (StepId id = 0; !compiled && id < graph.size(); ++id) {
    const Outcome& outcome = scheduler.outcome(id);
    if (outcome.state != Outcome::State::failed) continue;
    throw Error(fmt::format("its {} step failed: {}", graph[id].kind,
                            with_folders(first_error(outcome.result.log), places.spelled)));
  }

  Launch launch{command.invocation.source};
  if (!notes.fallbacks.empty())
    launch.uncut = with_folders(notes.fallbacks[0].logged, places.spelled);
  std::string messages;
  for (const std::string& message : notes.messages) messages += message + "\n";
  Strings headers{command.invocation.source};
  const bool is_nvcc = !command.host_compiler.empty();
  const auto headers_of = [&](StepId id) {
    auto list = cache.blobs().read(scheduler.outcome(id).result.outputs.at(kHeadersOutput));
    if (!list) throw Error("the cache lost its list of headers");
    return std::move(*list);
  };
  for (const StepId id : steps_behind(graph, object.step)) {
    const Outcome& outcome = scheduler.outcome(id);
    ++(outcome.state == Outcome::State::ran ? launch.ran : launch.reused);
    if (launch.came_back.empty()) launch.came_back = outcome.came_back;
    launch.remote += outcome.remote ? 1 : 0;
    messages += outcome.result.log;
    if (!command.depfile || graph[id].kind != "preprocess") continue;
    const auto own = is_nvcc ? std::nullopt : std::optional(headers_of(object.step));
    for (const std::string& file : headers_in(headers_of(id), command.depfile->system_headers, own))
      headers.push_back(with_folders(file, places.spelled));
  }
  if (command.depfile) {
    write_file(command.depfile->path, depfile_text(*command.depfile, headers, is_nvcc));
  }
  if (!scheduler.restore(object, command.object)) throw Error("the cache lost its object");
  if (options.farm != nullptr) {
    launch.uploaded = options.farm->tally().uploaded;
    launch.downloaded = options.farm->tally().downloaded;
  }
  messages = with_folders(messages, places.spelled);
  std::fwrite(messages.data(), 1, messages.size(), stderr);
  if (launch.ran > 0 && getpid() % kLaunchesToATrim == 0) cache.trim(cache_limit());
  return launch;
}

}  // namespace

int launch(Strings argv) {
  Jobserver jobserver(get_env("MAKEFLAGS"));
  // Or the compiler would come back here.
  unsetenv(kLauncherVariable);
  end_with_hooked_run();
  farm::read_settings();  // for its errors, which no compiler would give
  auto parsed = parse_command(argv, current_environment());
  if (const auto* command = std::get_if<CompileCommand>(&parsed)) {
    try {
      record(compile_in_steps(*command, jobserver));
      return 0;
    } catch (const Interrupted&) {
      parsed = Bypass{"it was interrupted"};
    } catch (const std::exception& error) {
      parsed = Bypass{error.what()};
    }
  }
  if (interrupted() != 0) {
    std::signal(interrupted(), SIG_DFL);
    std::raise(interrupted());
  }
  record(without_defined_values(argv, std::get<Bypass>(parsed).reason));
  ignore_as_our_caller_does();
  execvp(argv[0].c_str(), c_strings(argv).data());
  console::error(fmt::format("cannot start {}: {}", argv[0], std::strerror(errno)));
  return kNotFound;
}

}  // namespace km
