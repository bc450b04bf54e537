// Turns a step's action into the API's, with all that its programs need (preload/guest.hpp).
//
// What they need is observed, and not guessed: they run here under the tracer, in the quick ways
// that the step's Portable gives. A file that this misses is absent on the worker, so the step
// fails there, or lists a header that the trace lacks. Either way it then runs here.
#pragma once

#include "engine/runner.hpp"
#include "engine/step_cache.hpp"
#include "farm/input_tree.hpp"

namespace km::farm {

// The cache has lost an input, and the farm lacks it.
struct LostInput : std::exception {};

struct Parcel {
  Digest action;
  std::vector<Blob> blobs;
  Trace trace;  // of the rehearsal
};

// Thread-safe.
class Packer {
 public:
  Packer(const Client& client, StepCache& cache, Runner& here)
      : client_(client), cache_(cache), here_(here) {}

  // Works in `dir`, which the blobs need until they are sent. Throws an Error if the action cannot
  // run elsewhere.
  Parcel pack(const Action& action, const fs::path& dir, Control& control);

 private:
  ActionResult observe(Action action, const fs::path& dir, Control& control);
  Trace greet(const Action& action, const fs::path& dir, Control& control);
  Trace rehearse(Action action, const fs::path& dir, Control& control);
  void add_programs(const Trace& trace, const PathMap& mounts, InputTree& tree);
  Blob stored_blob(const std::string& digest, const fs::path& dir) const;
  Encoder platform() const;
  Encoder command(const Action& action) const;

  const Client& client_;
  StepCache& cache_;
  Runner& here_;
  std::mutex mutex_;
  std::map<Strings, Trace> greetings_;
};

}  // namespace km::farm
