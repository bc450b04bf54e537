// What a cache knows of one key: its recent results, each with the footprint under which it holds.
#pragma once

#include "engine/footprint.hpp"
#include "engine/step_key.hpp"

namespace km {

struct StepResult {
  Strings outputs;  // blobs
  std::string log;
  bool declined = false;  // only a trial finds such a result
  bool operator==(const StepResult&) const = default;
};

struct RecordEntry {
  StepResult result;
  Footprint footprint;

  // Every blob that it names.
  Strings blobs() const;
};

struct Record {
  Fields key;
  std::vector<Fields> entries;  // the newest first; parsed only on demand, since they can be long

  // Makes it the newest, and drops the oldest if there is no room.
  void add(const Fields& entry);
  std::string encode() const;
};

// Empty if `bytes` are damaged, or are the record of another key than `digest`.
Record decode_record(std::string_view bytes, const std::string& digest);
// The same, without the key.
std::vector<Fields> decode_entries(std::string_view bytes, const std::string& digest);
Fields encode_entry(const RecordEntry& entry);
RecordEntry decode_entry(Fields fields);

}  // namespace km
