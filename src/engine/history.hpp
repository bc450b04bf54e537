// What each step cost when it last ran, and the key that it last had. It steers scheduling and
// `--explain`, and never decides a result.
#pragma once

#include "engine/step.hpp"

namespace km {

struct Cost {
  double seconds = 0;
  uint64_t memory = 0;
};

class History {
 public:
  explicit History(fs::path dir) : dir_(std::move(dir)) {}

  // Measured in any cell.
  std::optional<Cost> cost(const Step& step);
  void set_cost(const Step& step, const Cost& cost);
  // Empty if unknown.
  std::string last_key(const Step& step);
  void set_last_key(const Step& step, const std::string& key);
  void save();

 private:
  using Entries = std::map<std::string, std::string>;
  // One for each unit of each scope, so that a part of a build reads only its own.
  struct Page {
    Entries stored;
    Entries changed;
  };
  Entries read(const std::string& title) const;
  Page& page_of(const Step& step);
  void set(const Step& step, const std::string& name, const std::string& value);

  fs::path dir_;
  std::map<std::string, Page> pages_;
};

}  // namespace km
