// The folder that an action runs in, as the API's tree of digests.
#pragma once

#include "farm/cas.hpp"

namespace km::farm {

// Paths are relative and plain. Their folders are made as needed.
class InputTree {
 public:
  void add_file(const std::string& path, Blob content, bool executable = false);
  void add_link(const std::string& path, std::string target);
  void add_folder(const std::string& path);
  // Moves the files' contents and the folders' listings to `blobs`, and returns the top's digest.
  Digest seal(std::vector<Blob>& blobs);

 private:
  struct File {
    Blob content;
    bool executable = false;
  };
  InputTree& folder(const fs::path& path);

  // In the order of their names' bytes, which is the canonical one.
  std::map<std::string, File> files_;
  std::map<std::string, std::unique_ptr<InputTree>> folders_;
  std::map<std::string, std::string> links_;
};

}  // namespace km::farm
