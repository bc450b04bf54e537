// What must hold of the parsers of a wheel's files for any input. Each function returns false
// if its property is broken.
#pragma once

#include <cstdlib>

#include "base/error.hpp"
#include "base/utf8.hpp"
#include "pypack/core_metadata.hpp"
#include "pypack/entry_points.hpp"
#include "pypack/pep508.hpp"
#include "pypack/wheel_layout.hpp"
#include "pypack/wheel_name.hpp"
#include "pypack/wheel_record.hpp"

namespace km::properties {

// What is printed reads back, and prints the same again.
template <class T>
bool prints_stably(std::string_view text) {
  const auto value = T::parse(text);
  if (!value) return true;
  const auto again = T::parse(value->str());
  return again && again->str() == value->str();
}

inline bool of_versions(std::string_view text) {
  if (!prints_stably<PyVersion>(text) || !prints_stably<SpecifierSet>(text)) return false;
  const auto version = PyVersion::parse(text);
  if (!version) return true;
  const auto has_it = [&](const std::string& op, const PyVersion& bound) {
    return Specifier::parse(op + bound.str()).value().contains(*version);
  };
  const PyVersion plain = version->without_local();
  return plain <= *version && has_it("==", *version) && has_it("<=", plain) &&
         has_it(">=", plain) && !has_it("<", plain) && !has_it(">", plain);
}

inline bool of_requirements(std::string_view text) {
  if (!prints_stably<Requirement>(text) || !prints_stably<Marker>(text)) return false;
  const auto requirement = Requirement::parse(text);
  if (!requirement) return true;
  auto environment = MarkerEnvironment::cpython("3.12", "x86_64");
  environment.extras = {"a"};
  const std::string printed = requirement->when(Marker::for_extra("a")).str();
  return !has_any(printed, {"\n", "\r"}) && Requirement::parse(printed).value().applies(
                                                environment) == requirement->applies(environment);
}

inline bool of_wheel_names(std::string_view text) {
  const auto name = WheelName::parse(text);
  return prints_stably<WheelName>(text) && (!name || member_path_problem(name->str()).empty());
}

inline bool of_metadata(std::string_view text) {
  const CoreMetadata parsed = CoreMetadata::parse(text);
  const CoreMetadata again = CoreMetadata::parse(parsed.str());
  const CoreMetadata replaced = CoreMetadata::parse(replace_header(text, "Tag", {"a", "b"}));
  // As a value, the text must stay one.
  const CoreMetadata held =
      CoreMetadata::parse(CoreMetadata().add("A", std::string(text)).add("B", "b").str());
  return again.str() == parsed.str() && again.body == parsed.body &&
         (parsed.stray_line != 0 || replaced.get_all("Tag") == Strings{"a", "b"}) &&
         held.headers.size() == 2 && held.get("B") == "b" && held.body.empty();
}

// The rows, written again; nothing if `text` is refused.
inline std::optional<std::string> reread_record(std::string_view text, size_t cut) {
  std::string rows;
  RecordParser parser([&](const RecordRow& row) { rows += row.str(); });
  try {
    parser.feed(text.substr(0, cut));
    parser.feed(text.substr(cut));
    parser.finish();
  } catch (const Error&) {
    return std::nullopt;
  }
  return rows;
}

inline bool of_record(std::string_view text) {
  const auto rows = reread_record(text, 0);
  return rows == reread_record(text, text.size() / 2) && (!rows || reread_record(*rows, 0) == rows);
}

inline bool of_entry_points(std::string_view text) {
  const Strings problems = entry_point_problems(text);
  return std::all_of(problems.begin(), problems.end(), [](const std::string& problem) {
    const std::string shown = printable(problem);
    return is_utf8(shown) && std::none_of(shown.begin(), shown.end(), is_control);
  });
}

// For LLVMFuzzerTestOneInput.
inline int demand(bool (*property)(std::string_view), const uint8_t* data, size_t size) {
  if (!property({reinterpret_cast<const char*>(data), size})) std::abort();
  return 0;
}

}  // namespace km::properties
