// The Python in which a project's backend runs for one cell.
#pragma once

#include "dropin/work_folder.hpp"
#include "plan/cell.hpp"
#include "toolchain/host.hpp"

namespace km {

class CellPython {
 public:
  // With pinned compilers, it is a virtual environment of `toolchain.python`. Otherwise it is the
  // active python3, with whatever that has installed.
  CellPython(const Cell& cell, const Toolchain& toolchain, const WorkFolder& work, bool offline);

  // Gives it these, and Torch if the cell has one: a stand-in, unless `real_torch`. It then has
  // nothing of an earlier call.
  void provide(const Strings& requirements, bool real_torch) const;
  // Points the variables at it.
  void enter(Environment& env) const;
  // The start of the command that calls a hook.
  Strings backend_caller() const;

 private:
  void add_stand_in_torch() const;
  bool borrow_active_torch() const;
  void add_helpers() const;

  const Cell& cell_;
  const Toolchain& toolchain_;
  bool offline_;
  fs::path environment_;
  fs::path site_;
};

// Without Torch, whose version is the cell's to choose.
Strings requirements_less_torch(Strings requirements);

}  // namespace km
