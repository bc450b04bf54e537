// What a group of steps came to, so that a later build need neither make nor look up any of them.
//
// Its owner names the group by a signature, which must hold all that decides the steps' keys. The
// rest is the union of their footprints, so a summary holds only where each of its steps would be a
// hit. Summaries stay on this machine, and may be dropped at any time.
#pragma once

#include "engine/scheduler.hpp"

namespace km {

struct Summary {
  Strings outputs;                      // blobs
  std::map<std::string, size_t> steps;  // how many of each kind
  std::set<std::string> logs;
  Fields notes;  // the owner's
  Footprint footprint;
};

// Sums up steps, and smaller summaries, as they finish.
class SummaryDraft {
 public:
  // `like` has the mounts of all the steps, and must outlive this.
  SummaryDraft(const Step& like, FootprintChecker& checker) : reads_(like, checker) {}

  void add(const Step& step, const Outcome& outcome, const Footprint* footprint);
  void add(const Summary& part);
  // For a part that has no summary.
  void spoil() { reads_.spoil(); }
  // Nothing if a step failed, was not stored, or read what has changed since. `scratch` is a
  // folder.
  std::optional<Summary> finish(Strings outputs, const Fields& notes, const fs::path& scratch);

 private:
  Summary sum_;
  FootprintUnion reads_;
  std::set<const Step*> counted_;  // a step whose output was lost finishes twice
};

// The newest that holds for steps with the mounts of `like`. With `with_outputs`, its outputs are
// also in the cache; otherwise whoever reads one finds out.
std::optional<Summary> find_summary(const StepCache& cache, const std::string& signature,
                                    const Step& like, FootprintChecker& checker, bool with_outputs);
// With `alone`, it replaces the signature's earlier ones.
void store_summary(const StepCache& cache, const std::string& signature, const Summary& summary,
                   bool alone);

}  // namespace km
