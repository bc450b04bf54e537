#include "audit/linkage.hpp"

namespace km {
namespace {

std::string as_loaded(const Binary& binary, const std::string& name) {
  return binary.os == "windows" ? lower(name) : name;
}

std::string path_in(const std::string& folder, const std::string& name) {
  return (fs::path(folder) / name).lexically_normal();
}

// `found` and all that `next` leads to from them, each once.
template <class Next>
std::vector<const Binary*> closure(std::vector<const Binary*> found, const Next& next) {
  std::set<const Binary*> seen(found.begin(), found.end());
  for (size_t i = 0; i < found.size(); ++i) {
    for (const Binary* other : next(*found[i])) {
      if (seen.insert(other).second) found.push_back(other);
    }
  }
  return found;
}

}  // namespace

Strings searched_folders(const Binary& binary) {
  const std::string own = (fs::path(".") / binary.path).parent_path();
  if (binary.os == "windows") return {own};
  Strings folders;
  for (const std::string& entry : binary.elf.search_path) {
    for (const std::string_view origin : {"$ORIGIN", "${ORIGIN}"}) {
      if (entry.starts_with(origin)) folders.push_back(own + entry.substr(origin.size()));
    }
  }
  return folders;
}

Linkage::Linkage(const Artifact& artifact) {
  for (const auto* list : {&artifact.binaries, &artifact.neighbours}) {
    for (const Binary& binary : *list) {
      paths_.insert(as_loaded(binary, binary.path));
      by_name_[as_loaded(binary, binary.name())].push_back(&binary);
      const std::string& soname = binary.elf.soname;
      if (!soname.empty() && soname != binary.name()) by_name_[soname].push_back(&binary);
    }
  }
  for (const Binary& user : artifact.binaries) {
    for (const std::string& name : user.elf.needed) {
      if (const Binary* used = find(user, name)) users_[used].push_back(&user);
    }
  }
}

const Binary* Linkage::find(const Binary& user, const std::string& name) const {
  const auto found = by_name_.find(name);
  if (found == by_name_.end()) return nullptr;
  for (const std::string& folder : found->second.size() > 1 ? searched_folders(user) : Strings{}) {
    const auto there = std::ranges::find(found->second, path_in(folder, name), &Binary::path);
    if (there != found->second.end()) return *there;
  }
  return found->second.front();
}

std::vector<const Binary*> Linkage::users_of(const Binary& binary) const {
  return closure({&binary}, [&](const Binary& used) {
    const auto found = users_.find(&used);
    return found == users_.end() ? std::vector<const Binary*>{} : found->second;
  });
}

bool Linkage::reaches(const Binary& user, const std::string& name) const {
  const auto finds = [&](const Binary& searcher) {
    return std::ranges::any_of(searched_folders(searcher), [&](const std::string& folder) {
      return paths_.contains(as_loaded(user, path_in(folder, name)));
    });
  };
  if (finds(user)) return true;
  // A RUNPATH of its own cuts it off from inherited paths, but not from what is loaded already.
  const bool inherits = user.elf.search_path.empty() || user.elf.inherited_path;
  return std::ranges::any_of(users_of(user), [&](const Binary* other) {
    return finds(*other) &&
           ((inherits && other->elf.inherited_path) || contains(other->elf.needed, name));
  });
}

Linkage::Scope Linkage::scope_of(const Binary& binary) const {
  Scope scope;
  scope.inside = closure(users_of(binary), [&](const Binary& user) {
    std::vector<const Binary*> used;
    for (const std::string& name : user.elf.needed) {
      if (const Binary* found = find(user, name)) {
        used.push_back(found);
      } else {
        scope.outside.insert(name);
      }
    }
    return used;
  });
  return scope;
}

}  // namespace km
