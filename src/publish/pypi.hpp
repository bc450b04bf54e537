#pragma once

#include "project/publish_settings.hpp"
#include "publish/destination.hpp"

namespace km {

// `uv publish` or twine. They alone handle the credentials, so tokens, keyrings and Trusted
// Publishing work as their users know them.
class Uploader {
 public:
  // `root` is the folder in which the tool runs, and finds its own settings.
  Uploader(const PyPISettings& settings, fs::path root);

  // Empty for the tool's own choice.
  const std::string& url() const { return url_; }
  // Whether that is PyPI, and not an index that the tool's settings name.
  bool aims_at_pypi() const { return url_.empty() && named_by_.empty(); }
  // Chooses the tool. Throws if it is missing, or plainly has no credentials.
  void sign_in();
  const std::string& tool() const { return tool_; }
  // What went wrong, or nothing.
  std::optional<std::string> upload(const fs::path& file) const;

 private:
  bool has_credentials(const std::string& tool) const;

  const PyPISettings& settings_;
  fs::path root_;
  std::string url_;
  std::string named_by_;  // the tool whose variable names one of its indexes
  std::string tool_;
};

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
