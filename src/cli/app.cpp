#include "base/console.hpp"
#include "base/error.hpp"
#include "base/process.hpp"
#include "cli/builder.hpp"
#include "cli/commands.hpp"
#include "cli/farm_flags.hpp"
#include "dropin/cell_launcher.hpp"
#include "launcher/launch.hpp"
#include "pipeline/settings.hpp"

namespace km::cli {

int run(int argc, char** argv) {
  catch_interrupts();
  const auto run_grammar = [&] {
    Grammar grammar;
    for (const auto add :
         {add_init,          add_plan,    add_build,     add_launcher,     add_test,
          add_audit,         add_doctor,  add_wheel,     add_sdist,        add_retag,
          add_publish,       add_resolve, add_download,  add_release_info, add_ci,
          add_export,        add_lock,    add_toolchain, add_cache,        add_completions,
          add_kernel_builder})
      add(grammar.root());
    return grammar.run(argc, argv);
  };

  const Strings args(argv, argv + argc);
  const bool json = std::ranges::find(args, "--json") < std::ranges::find(args, "--");
  const auto fail = [&](int status, const std::string& cause, const std::string& hint) {
    const std::string message = without_header_values(cause, args);
    console::status({});
    console::error(message, hint);
    try {
      if (json && std::ferror(stdout) == 0)
        print(to_json(Value::table().set("error", message).set("hint", hint)));
    } catch (const Error& error) {
      console::error(error.what(), error.hint());
    }
    return status;
  };
  try {
    if (fs::path(args[0]).filename() == kBuilderName) return run_builder(args);
    if (argc > 1 && args[1] == kBuilderName) return run_builder({args.begin() + 1, args.end()});
    if (argc > 2 && args[1] == "cc") {
      const Strings command = take_farm_flags({args.begin() + 2, args.end()});
      if (!command.empty() && !command[0].starts_with('-'))
        return (is_in_cell() ? launch_in_cell : launch)(command);
    }
    return run_grammar();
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
