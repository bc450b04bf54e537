#pragma once

#include "publish/destination.hpp"

namespace km {

struct Served {
  std::string name;  // as in --to
  std::unique_ptr<Destination> destination;
};

Value publish_json(const Shipment& shipment, const std::vector<Served>& served, bool sent);
std::string plan_text(const std::vector<Served>& served);
// One line for each place.
std::string outcome_text(const std::vector<Served>& served);
// Those of the first destination that has any.
std::string pins_to_print(const std::vector<Served>& served);
// Adds to $GITHUB_STEP_SUMMARY, if that is set.
void write_job_summary(const Shipment& shipment, const std::vector<Served>& served);

}  // namespace km
