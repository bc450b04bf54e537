// A summary is stored as a record, with its counts, logs and notes in place of a step's log.
#include "engine/summary.hpp"

namespace km {
namespace {

Fields summary_key(const std::string& signature) { return {{"summary", signature}}; }

std::string summary_digest(const std::string& signature) {
  return sha256(encode_fields(summary_key(signature)));
}

Record summary_record(const StepCache& cache, const std::string& signature) {
  const std::string digest = summary_digest(signature);
  return decode_record(try_read_file(sharded(cache.summary_dir(), digest)).value_or(""), digest);
}

std::string encode_summary(const Summary& summary) {
  Fields fields;
  for (const auto& [kind, count] : summary.steps)
    fields.push_back({"steps", fmt::format("{} {}", count, kind)});
  for (const std::string& log : summary.logs) fields.push_back({"log", log});
  for (const auto& [label, value] : summary.notes) fields.push_back({"." + label, value});
  return with_checksum(encode_fields(fields));
}

Summary decode_summary(RecordEntry entry) {
  Summary summary{.outputs = std::move(entry.result.outputs),
                  .footprint = std::move(entry.footprint)};
  for (auto& [label, value] : decode_fields(entry.result.log)) {
    if (label == "steps") {
      const size_t space = value.find(' ');
      summary.steps[value.substr(space + 1)] = parse_number(value.substr(0, space)).value_or(0);
    } else if (label == "log") {
      summary.logs.insert(std::move(value));
    } else {
      summary.notes.push_back({label.substr(1), std::move(value)});
    }
  }
  return summary;
}

}  // namespace

void SummaryDraft::add(const Step& step, const Outcome& outcome, const Footprint* footprint) {
  if (footprint == nullptr) return spoil();
  reads_.add(*footprint);
  if (counted_.insert(&step).second) ++sum_.steps[step.kind];
  if (outcome.ok() && !outcome.result.log.empty()) sum_.logs.insert(outcome.result.log);
}

void SummaryDraft::add(const Summary& part) {
  reads_.add(part.footprint);
  for (const auto& [kind, count] : part.steps) sum_.steps[kind] += count;
  sum_.logs.insert(part.logs.begin(), part.logs.end());
}

std::optional<Summary> SummaryDraft::finish(Strings outputs, const Fields& notes,
                                            const fs::path& scratch) {
  std::optional<Footprint> footprint = reads_.finish(scratch);
  if (!footprint) return std::nullopt;
  return Summary{std::move(outputs), sum_.steps, sum_.logs, notes, std::move(*footprint)};
}

std::optional<Summary> find_summary(const StepCache& cache, const std::string& signature,
                                    const Step& like, FootprintChecker& checker,
                                    bool with_outputs) {
  for (Fields& fields : summary_record(cache, signature).entries) {
    RecordEntry entry = decode_entry(std::move(fields));
    if (checker.difference(like, entry.footprint).empty() &&
        (!with_outputs || cache.blobs().contains_all(entry.result.outputs))) {
      return decode_summary(std::move(entry));
    }
  }
  return std::nullopt;
}

void store_summary(const StepCache& cache, const std::string& signature, const Summary& summary,
                   bool alone) {
  Record record = alone ? Record{} : summary_record(cache, signature);
  record.key = summary_key(signature);
  record.add(encode_entry({{summary.outputs, encode_summary(summary)}, summary.footprint}));
  write_file(sharded(cache.summary_dir(), summary_digest(signature)), record.encode());
}

}  // namespace km
