// A runner on other machines, as the scheduler sees it.
//
// It only ever gives a step's success. For all else `run` throws an Error, and the step runs here.
#pragma once

#include "engine/runner.hpp"

namespace km {

struct FarmTally {
  size_t cached = 0;  // actions whose results the farm had
  size_t lost = 0;    // outputs that it could not give back
  size_t most_in_flight = 0;
  uint64_t uploaded = 0;
  uint64_t downloaded = 0;

  std::string traffic() const {
    return fmt::format("{} up, {} down", format_size(uploaded), format_size(downloaded));
  }
};

class Farm : public Runner {
 public:
  // Its address, for messages.
  virtual std::string where() const = 0;
  // How many actions it takes at once; none while it is out of reach.
  virtual size_t room() const = 0;
  // How long an action may wait in its queue before an idle core here tries too.
  virtual std::chrono::seconds patience() const = 0;
  virtual FarmTally tally() const = 0;
};

}  // namespace km
