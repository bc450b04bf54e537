// Which wheels the cells give: their names, metadata and folders. Compiles and writes nothing.
#pragma once

#include "package/dist_info.hpp"
#include "pipeline/workspace.hpp"
#include "project/sources.hpp"

namespace km {

// The flags of `wheel` alone, as typed.
struct WheelOptions {
  ReleaseOverrides release;
  std::string out;
  std::string platform;
  std::string max_size;
  std::string prebuilt;
  bool editable = false;
  bool variant_wheels = false;
  bool dry_run = false;
  bool metadata_only = false;
};

struct WheelPlan {
  const Cell* cell = nullptr;
  WheelFlavor flavor;
  Strings requirements;  // that the cell adds
  WheelMetadata metadata;
  WheelName name;
  fs::path folder;
  Strings lacks;     // as `left_out_of` gives it
  Strings unstated;  // requirements that `own-requirements` keeps out of the metadata

  fs::path path() const { return folder / name.str(); }
};

struct ProjectWheels {
  Distribution distribution;
  WheelSettings settings;  // with the flags applied
  Release release;
  fs::path out;
  std::vector<WheelPlan> wheels;  // one for each cell; several may have the same path
  // Once `prepare_packing` has run.
  Sources sources;
  std::string description;
};

// `others` are cells whose wheels may come to lie beside these. Throws InputError.
ProjectWheels plan_wheels(const PlannedProject& planned, const WheelOptions& options,
                          const std::vector<Cell>& others = {});

// Before anything is compiled: reads the sources, and throws InputError if a file is in the way.
void prepare_packing(ProjectWheels& wheels, const Project& project);

// Sets the Python and ABI tags. A library that could include Python.h may turn out to use nothing
// of it: `libraries_use_python` is then false.
void set_python_tags(WheelName& name, const Cell& cell, bool tag_each_python,
                     bool libraries_use_python);

// Throws InputError if the wheel is for one Python, which `requires-python` rules out.
void check_python_tag(const Distribution& distribution, const WheelName& name, const Cell& cell);

// On the frameworks that its binaries are built against.
Strings requirements_of(const Cell& cell);

// What is known of a wheel before it is built.
Value wheel_json(const WheelPlan& wheel);

}  // namespace km
