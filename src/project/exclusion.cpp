#include "project/exclusion.hpp"

#include "project/project.hpp"

namespace km {
namespace {

bool stands_for(const Version& start, const Version& version) {
  return start.size() == 1   ? start.major() == version.major()
         : start.size() == 2 ? start == version.series()
                             : start == version;
}

template <class T>
bool stands_for(const T& one, const T& other) {
  return one == other;
}

template <class T>
bool admits_value(const std::vector<T>& values, const std::optional<T>& own) {
  return values.empty() ||
         (own && std::ranges::any_of(values, [&](const T& v) { return stands_for(v, *own); }));
}

// One value, or a list of them.
template <class T, class Read>
std::vector<T> read_excluded(const Value& axis, const std::vector<T>& declared, const Read& read) {
  if (!axis) return {};
  const auto items = axis.type() == Value::Type::list ? axis.items() : std::vector{axis};
  if (items.empty()) axis.fail("is empty", "name a value, or remove the key");
  std::vector<T> values;
  for (const Value& item : items) {
    const T& value = values.emplace_back(read(item));
    if (declared.empty() ||
        std::ranges::any_of(declared, [&](const T& v) { return stands_for(value, v); }))
      continue;
    Strings names;
    if constexpr (std::is_same_v<T, std::string>) {
      names = declared;
    } else {
      names = to_strings(declared);
    }
    item.fail(fmt::format("names {}, which is not in the matrix", item.string()),
              "choose from " + join(names, ", "));
  }
  return values;
}

Exclusion parse_exclusion(const Value& entry, const Axes& declared) {
  entry.allow_only({"torch", "cuda", "python", "backends", "cpu", "cxx-abi"});
  if (entry.entries().empty())
    entry.fail("would exclude every cell", R"(write it like { torch = "2.6", cpu = "aarch64" })");
  const auto choices = [&](const char* key, const Strings& own, const Strings& known) {
    return read_excluded(entry.find(key), own, [&](const Value& v) { return v.choice(known); });
  };
  // A cell has only the series of its toolkit.
  const auto toolkit = [](const Value& v) {
    return v.version().size() > 2 ? v.version().series() : v.version();
  };
  return {read_excluded(entry.find("torch"), declared.torch, std::mem_fn(&Value::version)),
          read_excluded(entry.find("cuda"), declared.cuda, toolkit),
          read_excluded(entry.find("python"), declared.python, python_version),
          choices("backends", declared.backends, known_backends()),
          choices("cpu", declared.cpus, known_cpus()),
          choices("cxx-abi", declared.cxx_abis, known_cxx_abis())};
}

}  // namespace

bool Exclusion::covers(const Variant& variant, const std::optional<Version>& torch_release,
                       const std::optional<PythonVersion>& own_python) const {
  return admits_value(torch, torch_release) && admits_value(cuda, variant.cuda) &&
         admits_value(python, own_python) && admits_value(backends, {variant.backend}) &&
         admits_value(cpus, {variant.cpu}) && admits_value(cxx_abis, {cxx_abi_name(variant.cxx98)});
}

std::vector<Exclusion> parse_exclusions(const Value& list, const Axes& declared) {
  std::vector<Exclusion> all;
  for (const Value& entry : list.items()) all.push_back(parse_exclusion(entry, declared));
  return all;
}

}  // namespace km
