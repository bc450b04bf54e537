// `uv publish` or twine. They alone handle the credentials, so tokens, keyrings and Trusted
// Publishing work as their users know them.
#pragma once

#include "project/publish_settings.hpp"

namespace km {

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

}  // namespace km
