#include "farm/trial.hpp"

#include <future>

#include "base/error.hpp"
#include "base/hash.hpp"

namespace km::farm {

void try_farm(Farm& farm, const BlobStore& blobs, const fs::path& dir) {
  // New each time, so that no cache can answer.
  const std::string text = random_name();
  const Action action{.argv = {"/bin/cp", "in", "out"},
                      .inputs = {{"in", sha256(text), text}},
                      .outputs = {"out"},
                      .portable = std::make_shared<Portable>(
                          Portable{.greeting = {"--version"}, .inspected = {"out"}})};
  Control control;
  auto done = std::async(std::launch::async, [&] { farm.run(action, blobs, dir, control); });
  try {
    const std::chrono::seconds patience = std::max(farm.patience(), std::chrono::seconds(1));
    if (done.wait_for(patience) == std::future_status::timeout) {
      control.stop = true;
      throw Error(fmt::format("no worker ran a small action in {} s", patience.count()));
    }
    done.get();
    if (read_file(dir / "out") != text) throw Error("a worker gave a wrong result");
  } catch (const Error& error) {
    throw Error(fmt::format("the farm {} does not work: {}", farm.where(), error.what()),
                "check --remote-property: workers must run Linux on this kind of CPU; for a busy "
                "farm, raise --remote-patience");
  }
}

}  // namespace km::farm
