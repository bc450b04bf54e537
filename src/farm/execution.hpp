// An action that is in the farm's store, to its result.
#pragma once

#include "farm/cas.hpp"

namespace km::farm {

struct Execution {
  int exit_code = 0;
  std::map<std::string, Digest> files;
  std::vector<Blob> logs;  // stdout and stderr; each has its text or is in the store
  double seconds = 0;
  bool cached = false;
};

// What the farm's action cache has, if anything.
std::optional<Execution> look_up(Client& client, const Digest& action, const Stop& stop);

// Told on another thread whether the action is known to wait for a worker.
using OnStage = std::function<void(bool queued)>;

// Runs it anew, and waits through broken streams and a full queue. Throws an RpcError if the farm
// reports that it could not run it.
Execution execute(Client& client, const Digest& action, const OnStage& on_stage, const Stop& stop);

}  // namespace km::farm
