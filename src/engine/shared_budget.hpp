// One budget of jobs and memory for all processes that use a cache, and for make's jobserver.
//
// A running action holds a lock on one row of a file, and the row says how much memory it claims.
// So the kernel frees the share of a process that dies. Whoever finds no row held sets the memory
// budget anew. One waiter at a time looks at the rows, so small actions cannot starve a large one.
#pragma once

#include <mutex>

#include "engine/runner.hpp"

namespace km {

// The tokens of a make or ninja that started this process. Construct it before opening any file,
// since MAKEFLAGS may name descriptors that were closed.
class Jobserver {
 public:
  explicit Jobserver(std::string_view makeflags);
  // Without waiting. Nothing if none is free.
  std::optional<int> take();
  void give_back(int token);

 private:
  bool limits_ = false;
  std::atomic<bool> own_token_taken_{false};
  Fd pipe_;
};

class SharedBudget : public Runner {
 public:
  // Without `memory`, most of what is free when nothing runs.
  SharedBudget(fs::path file, unsigned jobs, std::optional<uint64_t> memory, Jobserver& jobserver)
      : file_(std::move(file)), jobs_(jobs), memory_(memory), jobserver_(jobserver) {}

  std::optional<ActionResult> run(const Action& action, const BlobStore& blobs, const fs::path& dir,
                                  Control& control) override;
  bool has_room() const override;

 private:
  bool take_row(const Fd& rows, uint64_t memory) const;

  fs::path file_;
  unsigned jobs_;
  std::optional<uint64_t> memory_;
  Jobserver& jobserver_;
  std::mutex waiting_;
};

}  // namespace km
