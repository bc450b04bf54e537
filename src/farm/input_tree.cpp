#include "farm/input_tree.hpp"

namespace km::farm {

InputTree& InputTree::folder(const fs::path& path) {
  InputTree* at = this;
  for (const fs::path& name : path) {
    if (at->links_.contains(name)) throw Error(fmt::format("{} lies behind a link", path.native()));
    std::unique_ptr<InputTree>& next = at->folders_[name];
    if (!next) next = std::make_unique<InputTree>();
    at = next.get();
  }
  return *at;
}

void InputTree::add_file(const std::string& path, Blob content, bool executable) {
  const fs::path parts = path;
  folder(parts.parent_path()).files_[parts.filename()] = {std::move(content), executable};
}

void InputTree::add_link(const std::string& path, std::string target) {
  const fs::path parts = path;
  folder(parts.parent_path()).links_[parts.filename()] = std::move(target);
}

void InputTree::add_folder(const std::string& path) { folder(path); }

Digest InputTree::seal(std::vector<Blob>& blobs) {
  Encoder listing;
  for (auto& [name, file] : files_) {
    const Encoder digest = file.content.digest.encoded();
    listing.item(1, Encoder().text(1, name).item(2, digest).number(4, file.executable ? 1 : 0));
    blobs.push_back(std::move(file.content));
  }
  for (const auto& [name, inner] : folders_)
    listing.item(2, Encoder().text(1, name).item(2, inner->seal(blobs).encoded()));
  for (const auto& [name, target] : links_)
    listing.item(3, Encoder().text(1, name).text(2, target));
  return blobs.emplace_back(Blob::of(listing)).digest;
}

}  // namespace km::farm
