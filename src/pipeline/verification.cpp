#include "pipeline/verification.hpp"

#include "base/error.hpp"

namespace km {

Verification::Verification(std::string mode, const std::vector<Goal>& goals, BuildGraph& build,
                           StepCache& cache)
    : mode_(std::move(mode)) {
  for (size_t t = 0; t < goals.size(); ++t) {
    const std::vector<Unit>& units = goals[t].binary.units;
    for (size_t u = 0; u < build.objects[t].size(); ++u) {
      checks_.push_back(
          {build.libraries[t]->library.step, goals[t].cell.name(), units[u].path,
           add_verify_steps(build.steps, goals[t], units[u], build.objects[t][u],
                            mode_ == "lead" ? VerifyMode::lead : VerifyMode::all, cache)});
    }
  }
}

bool Verification::passed(const Linked& binary, const Scheduler& scheduler) const {
  return std::ranges::all_of(checks_, [&](const Check& check) {
    return check.link != binary.library.step || scheduler.outcome(check.unit.step).ok();
  });
}

void Verification::require_code() const {
  const Comparison sum = total();
  require_code(sum.kernels + sum.functions);
}

void Verification::require_code(size_t compared) {
  if (compared == 0) {
    throw Error("--verify found no kernel or function to compare",
                "leave it out for a project that compiles nothing");
  }
}

size_t Verification::units() const {
  return std::ranges::count_if(checks_,
                               [](const Check& check) { return check.unit.result->has_value(); });
}

Comparison Verification::total() const {
  Comparison sum;
  for (const Check& check : checks_) {
    const std::optional<Comparison>& result = *check.unit.result;
    if (!result) continue;
    sum.images += result->images;
    sum.kernels += result->kernels;
    sum.functions += result->functions;
  }
  return sum;
}

Value Verification::report() const {
  Value differences = Value::list();
  for (const Check& check : checks_) {
    const std::optional<Comparison>& result = *check.unit.result;
    if (!result) continue;
    for (const Difference& difference : result->differences) {
      differences.push(Value::table()
                           .set("variant", check.variant)
                           .set("source", check.source)
                           .set("where", difference.where)
                           .set("what", difference.what));
    }
  }
  const Comparison sum = total();
  return Value::table()
      .set("mode", mode_)
      .set("units", units())
      .set("images", sum.images)
      .set("kernels", sum.kernels)
      .set("functions", sum.functions)
      .set("differences", differences);
}

std::string Verification::summary() const {
  const Comparison sum = total();
  const std::string device =
      sum.images == 0
          ? ""
          : fmt::format("{} in {}{} and ", count_of(sum.kernels, "kernel"),
                        count_of(sum.images, "image"), mode_ == "lead" ? " of the lead arch" : "");
  return fmt::format("verified {}: {}{} equal those of --plain", count_of(units(), "unit"), device,
                     count_of(sum.functions, "host function"));
}

}  // namespace km
