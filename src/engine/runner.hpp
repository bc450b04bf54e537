// Where a step's program runs. The executor decides what to run and what to keep of it; a runner
// only carries out an Action, which is plain data and so can be sent to another machine.
#pragma once

#include <atomic>
#include <chrono>

#include "engine/blob_store.hpp"
#include "engine/step.hpp"

namespace km {

// Shared between a running step and the scheduler.
struct Control {
  std::atomic<uint64_t> memory{0};
  std::atomic<bool> stop{false};
  // When a farm's worker took it up, if one has.
  std::atomic<std::chrono::steady_clock::time_point> taken_up{};
};

struct Action {
  struct File {
    std::string name;
    std::string digest;
    std::optional<std::string> text;  // without it, the blob store has the content
  };
  Strings argv;
  Environment env;
  PathMap paths;
  std::vector<File> inputs;
  Strings outputs;
  bool traced = false;
  bool huge_pages = false;
  uint64_t memory = 0;  // that it is expected to need
  std::shared_ptr<const Portable> portable;
};

struct ActionResult {
  Exit exit;
  Trace trace;  // if the action asks for one
  // The blobs of the outputs that are not in its folder, by name. The store can fetch them.
  std::map<std::string, std::string> elsewhere;
  // Held while the result is being stored, so that a thousand are not at once.
  std::shared_ptr<void> turn;
};

class Runner {
 public:
  virtual ~Runner() = default;
  // Leaves the outputs in `dir`, which is empty. Gives nothing if an input's blob is lost.
  // Called from many threads at once.
  virtual std::optional<ActionResult> run(const Action& action, const BlobStore& blobs,
                                          const fs::path& dir, Control& control) = 0;
  // False if an action would have to wait for other processes' actions.
  virtual bool has_room() const { return true; }
};

// Starts the program on this machine. Throws an Error if the disk filled meanwhile.
Runner& local_runner();

// Puts the action's mounts and inputs into `dir`. False if a blob is lost.
bool lay_out(const Action& action, const BlobStore& blobs, const fs::path& dir);

// Not where a message only quotes the source.
bool blames_disk(std::string_view log);
// To be called before a step's folder is removed, with its log if it failed.
void look_for_full_disk(const fs::path& dir, std::string_view log);

}  // namespace km
