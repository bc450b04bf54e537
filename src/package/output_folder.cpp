#include "package/output_folder.hpp"

namespace km {

fs::path OutputFolder::stage(const std::string& variant, const FileSet& files,
                             FileDigests& digests) {
  fs::path current = dir_ / variant;
  const Strings present =
      list_files(current, [](const fs::path& dir) { return dir.filename() != "__pycache__"; });
  const auto same = [&](const std::string& path, const FileSet::value_type& file) {
    return path == file.first && digests.of(current / path) == file.second.digest;
  };
  if (std::ranges::equal(present, files, same)) return current;
  if (!staging_) staging_.emplace(dir_);
  for (const auto& [path, file] : files) file.write(staging_->path() / variant / path);
  staged_.push_back(variant);
  return staging_->path() / variant;
}

void OutputFolder::commit() {
  for (const std::string& variant : std::exchange(staged_, {})) {
    swap_in(staging_->path() / variant, dir_ / variant);
  }
  staging_.reset();
  ScratchDir::sweep(dir_);
}

}  // namespace km
