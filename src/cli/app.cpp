#include "base/console.hpp"
#include "base/error.hpp"
#include "base/process.hpp"
#include "cli/commands.hpp"
#include "cli/settings.hpp"

namespace km::cli {

int run(int argc, char** argv) {
  catch_interrupts();
  Grammar grammar;
  for (const auto add :
       {add_init, add_plan, add_build, add_test, add_audit, add_doctor, add_wheel, add_sdist,
        add_retag, add_publish, add_resolve, add_download, add_release_info, add_ci, add_lock,
        add_toolchain, add_cache, add_completions})
    add(grammar.root());

  const Strings args(argv, argv + argc);
  const bool json = std::ranges::find(args, "--json") < std::ranges::find(args, "--");
  const auto fail = [&](int status, const std::string& message, const std::string& hint) {
    console::status({});
    console::error(message, hint);
    if (json) print(to_json(Value::table().set("error", message).set("hint", hint)));
    return status;
  };
  try {
    return grammar.run(argc, argv);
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
