// The two records beside a release's files: checksums, and where each file came from. They hold no
// time, so that the same files always give the same records.
#pragma once

#include "publish/shipment.hpp"

namespace km {

class Provenance {
 public:
  // `stem` is "name-version".
  explicit Provenance(std::string stem) : stem_(std::move(stem)) {}

  std::string json_name() const { return stem_ + "-provenance.json"; }
  std::string checksums_name() const { return stem_ + "-SHA256SUMS"; }

  // Keeps what an earlier record says of the files for which `is_there(name, sha256)` holds.
  void merge(std::string_view earlier,
             const std::function<bool(const std::string&, const std::string&)>& is_there);
  // What is already recorded of these very bytes stays.
  void add(const DistFile& file, const Shipment& shipment);

  std::string json() const;
  // As `sha256sum --check` reads them.
  std::string checksums() const;
  // The variant of each file, by its name.
  std::map<std::string, std::string> variants() const;

 private:
  std::string stem_;
  std::map<std::string, Value> files_;
  std::map<std::string, Value> toolchains_;
};

}  // namespace km
