#pragma once

#include "publish/destination.hpp"
#include "publish/uploader.hpp"

namespace km {

// PyPI, or another index that takes its uploads.
class PyPI : public Destination {
 public:
  PyPI(const Shipment& shipment, PyPISettings settings, const fs::path& root, bool clobber)
      : shipment_(shipment),
        settings_(std::move(settings)),
        uploader_(settings_, root),
        clobber_(clobber) {}

  void check() override;
  void sign_in() override { uploader_.sign_in(); }
  void plan(bool online) override;
  void send() override;

 private:
  struct Listing {
    std::map<std::string, std::string> sha256;  // of the files that have one of our names
    std::string first_upload;                   // of this version, if the index says
  };

  void check_rules(const DistFile& file) const;
  std::string index_url() const;
  // Nothing, after a warning, if the index cannot be read.
  std::optional<Listing> list() const;

  const Shipment& shipment_;
  PyPISettings settings_;
  Uploader uploader_;
  bool clobber_;
  std::string page_;  // the project's, on the index
  DistFiles files_;
  DistFiles pending_;
};

}  // namespace km
