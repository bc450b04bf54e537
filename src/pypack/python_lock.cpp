// A lock lists packages for every platform and every extra, and the question here is which of them
// one environment gets. pylock.toml and poetry.lock answer it with a marker on each package.
// uv.lock has markers on the edges of a graph, which `UvWalk` follows from the project's own
// packages.
#include "pypack/python_lock.hpp"

#include <set>

#include "base/http.hpp"
#include "pypack/wheel_name.hpp"

namespace km {
namespace {

constexpr const char* kRelock = "write the file anew with the tool that made it";

bool holds(const Value& marker, const MarkerEnvironment& environment) {
  if (!marker) return true;
  const auto parsed = Marker::parse(marker.string());
  if (!parsed) marker.fail("is not a marker", kRelock);
  return parsed->evaluate(environment);
}

void add_names(Strings& names, const Strings& more) {
  for (const std::string& name : more) append_new(names, {canonical_name(name)});
}

Strings keys_of(const Value& table) {
  Strings keys;
  for (const Value& entry : table.entries()) keys.push_back(entry.key());
  return keys;
}

std::string file_name(const Value& file) {
  for (const char* key : {"name", "file", "filename", "url", "path"}) {
    if (!file.find(key)) continue;
    std::string text = file.find(key).string();
    text = text.substr(0, text.find_first_of("?#"));
    return http::percent_decode(text.substr(text.rfind('/') + 1));
  }
  return "";
}

LockedPackage read_package(const Value& entry, std::vector<Value> files, const Value& index) {
  LockedPackage package{.name = canonical_name(entry.find("name").string()),
                        .version = entry.find("version").string_or(""),
                        .index = index.string_or(""),
                        .origin = entry};
  files.push_back(entry.find("archive"));
  for (const Value& file : files) {
    const std::string name = file_name(file);
    const auto wheel = WheelName::parse(name);
    if (!wheel) continue;
    package.wheels.push_back(name);
    if (package.version.empty()) package.version = wheel->version.str();
  }
  return package;
}

bool is_uv_member(const Value& document, const Value& package) {
  if (const Value members = document.find("manifest").find("members")) {
    return contains(members.strings(), package.find("name").string());
  }
  const Value source = package.find("source");
  return source.find("virtual").string_or("") == "." ||
         source.find("editable").string_or("") == ".";
}

// uv.lock is a graph, in which only the way from the project to a package says if it is installed.
class UvWalk {
 public:
  UvWalk(const Value& document, const MarkerEnvironment& environment) : environment_(environment) {
    std::vector<Value> members;
    for (const Value& package : document.find("package").items()) {
      packages_[package.find("name").string()].push_back(package);
      if (is_uv_member(document, package)) members.push_back(package);
    }
    // Markers name the extras and groups that conflict like "extra-3-app-cpu".
    environment_.extras.clear();
    for (const Value& member : members) {
      const std::string name = member.find("name").string();
      for (const std::string& extra : environment.extras) {
        environment_.extras.push_back(fmt::format("extra-{}-{}-{}", name.size(), name, extra));
      }
      for (const std::string& group : environment.dependency_groups) {
        environment_.extras.push_back(fmt::format("group-{}-{}-{}", name.size(), name, group));
      }
    }
    for (const Value& member : members) {
      visit(member, environment.extras);
      for (const std::string& group : environment.dependency_groups) {
        follow(member, member.find("dev-dependencies").find(group));
      }
    }
    while (!pending_.empty()) {
      const auto [package, edges] = std::move(pending_.back());
      pending_.pop_back();
      follow(package, edges);
    }
  }

  std::vector<LockedPackage> installed() const {
    std::vector<LockedPackage> result;
    result.reserve(installed_.size());
    for (const auto& [id, package] : installed_) result.push_back(package);
    return result;
  }

 private:
  static std::string id_of(const Value& package) {
    return package.find("name").string() + " " + package.find("version").string_or("") +
           source_of(package);
  }

  static std::string source_of(const Value& entry) {
    return entry.find("source") ? to_json(entry.find("source")) : "";
  }

  void visit(const Value& package, const Strings& extras) {
    const std::string id = id_of(package);
    if (!installed_.contains(id)) {
      installed_[id] = read_package(package, package.find("wheels").items(),
                                    package.find("source").find("registry"));
      pending_.emplace_back(package, package.find("dependencies"));
    }
    for (const std::string& extra : extras) {
      if (!extras_seen_.insert(id + extra).second) continue;
      pending_.emplace_back(package, package.find("optional-dependencies").find(extra));
    }
  }

  void follow(const Value& from, const Value& edges) {
    for (const Value& edge : edges.items()) {
      if (!holds(edge.find("marker"), environment_)) continue;
      const std::string name = edge.find("name").string();
      for (const Value& package : packages_[name]) {
        // An edge has a version and a source only if the name alone is ambiguous.
        if (edge.find("source") && id_of(edge) != id_of(package)) continue;
        installed_[id_of(from)].dependencies[name] = package.find("version").string_or("");
        visit(package, edge.find("extra").strings());
      }
    }
  }

  MarkerEnvironment environment_;
  std::map<std::string, std::vector<Value>> packages_;
  std::map<std::string, LockedPackage> installed_;
  std::set<std::string> extras_seen_;
  std::vector<std::pair<Value, Value>> pending_;
};

std::vector<LockedPackage> install_pylock(const Value& document, MarkerEnvironment environment) {
  append(environment.dependency_groups, document.find("default-groups").strings());
  std::vector<LockedPackage> result;
  for (const Value& entry : document.find("packages").items()) {
    if (!holds(entry.find("marker"), environment)) continue;
    result.push_back(read_package(entry, entry.find("wheels").items(), entry.find("index")));
  }
  return result;
}

bool poetry_installs(const Value& entry, const MarkerEnvironment& environment) {
  const Value markers = entry.find("markers");
  const Strings groups = entry.find("groups") ? entry.find("groups").strings() : Strings{"main"};
  return std::ranges::any_of(groups, [&](const std::string& group) {
    return (group == "main" || contains(environment.dependency_groups, canonical_name(group))) &&
           holds(markers.type() == Value::Type::table ? markers.find(group) : markers, environment);
  });
}

std::vector<LockedPackage> install_poetry(const Value& document,
                                          const MarkerEnvironment& environment) {
  std::vector<LockedPackage> result;
  for (const Value& entry : document.find("package").items()) {
    if (!poetry_installs(entry, environment)) continue;
    LockedPackage& package = result.emplace_back(
        read_package(entry, entry.find("files").items(), entry.find("source").find("url")));
    // Each is a constraint, a table with one, or a list of such tables.
    for (const Value& needed : entry.find("dependencies").entries()) {
      const bool several = needed.type() == Value::Type::list;
      for (const Value& choice : several ? needed.items() : std::vector{needed}) {
        const bool table = choice.type() == Value::Type::table;
        if (table && !holds(choice.find("markers"), environment)) continue;
        package.dependencies[canonical_name(needed.key())] =
            (table ? choice.find("version") : choice).string_or("");
      }
    }
  }
  return result;
}

void check_major(const Value& version, int64_t found, int64_t newest) {
  if (found > newest) version.fail("is newer than this kernmill reads", "upgrade kernmill");
}

}  // namespace

PythonLock::PythonLock(Value document) : document_(std::move(document)) {
  if (const Value version = document_.find("lock-version")) {
    format_ = Format::pylock;
    check_major(version, version.version().major(), 1);
    add_names(extras_, document_.find("extras").strings());
    add_names(groups_, document_.find("dependency-groups").strings());
  } else if (const Value poetry = document_.find("metadata").find("lock-version")) {
    format_ = Format::poetry;
    check_major(poetry, poetry.version().major(), 2);
    add_names(extras_, keys_of(document_.find("extras")));
    for (const Value& package : document_.find("package").items()) {
      add_names(groups_, package.find("groups").strings());
    }
  } else if (const Value uv = document_.find("version"); uv && document_.find("package")) {
    check_major(uv, uv.integer(), 1);
    for (const Value& package : document_.find("package").items()) {
      if (!is_uv_member(document_, package)) continue;
      add_names(extras_, keys_of(package.find("optional-dependencies")));
      add_names(groups_, keys_of(package.find("dev-dependencies")));
    }
  } else {
    document_.fail("is not a uv.lock, pylock.toml or poetry.lock", "name one of those");
  }
}

SpecifierSet PythonLock::python() const {
  // Poetry also has operators of its own, such as ^3.10, which then rule nothing out.
  const Value range = format_ == Format::poetry ? document_.find("metadata").find("python-versions")
                                                : document_.find("requires-python");
  return SpecifierSet::parse(range.string_or("")).value_or(SpecifierSet{});
}

std::vector<LockedPackage> PythonLock::install(const MarkerEnvironment& environment) const {
  if (format_ == Format::pylock) return install_pylock(document_, environment);
  if (format_ == Format::poetry) return install_poetry(document_, environment);
  return UvWalk(document_, environment).installed();
}

}  // namespace km
