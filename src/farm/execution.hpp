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

// Runs it anew. Waits through broken streams and a full queue, and calls `on_start`, on another
// thread, once a worker has it. Throws an RpcError if the farm reports that it could not run it.
Execution execute(Client& client, const Digest& action, const std::function<void()>& on_start,
                  const Stop& stop);

}  // namespace km::farm
