#include "package/wheel_writer.hpp"

#include "base/archive.hpp"
#include "base/embedded.hpp"
#include "base/error.hpp"
#include "base/machine.hpp"
#include "base/utf8.hpp"
#include "pypack/core_metadata.hpp"
#include "pypack/wheel_layout.hpp"
#include "pypack/wheel_record.hpp"

namespace km {
namespace {

void check_paths(const WheelName& name, const std::vector<WheelEntry>& entries,
                 const std::string& record) {
  std::vector<std::string_view> paths{record};
  for (const WheelEntry& entry : entries) {
    const std::string_view problem = member_path_problem(entry.name);
    if (!problem.empty()) {
      throw InputError(fmt::format("{} cannot hold `{}`, a path that {}", name.str(),
                                   printable(entry.name), problem),
                       "rename the file, or leave it out");
    }
    paths.push_back(entry.name);
  }
  if (!contains(paths, name.dist_info() + "/METADATA")) {
    throw Error(fmt::format("{} would lack {}/METADATA", name.str(), name.dist_info()));
  }
  const Strings clashing = clashing_paths(std::move(paths));
  if (!clashing.empty()) {
    throw InputError(fmt::format("{} would hold `{}` twice", name.str(), clashing[0]),
                     "rename one of the two, or leave it out");
  }
}

// .dist-info comes last, where an installer that fetches byte ranges finds it with the directory.
void sort_entries(const WheelName& name, std::vector<WheelEntry>& entries) {
  const std::string dist_info = name.dist_info() + "/";
  const auto key = [&](const WheelEntry& entry) {
    return std::pair(entry.name.starts_with(dist_info), std::string_view(entry.name));
  };
  std::sort(entries.begin(), entries.end(), [&](auto& a, auto& b) { return key(a) < key(b); });
}

}  // namespace

std::string wheel_file_text(const WheelName& name) {
  CoreMetadata file;
  file.add("Wheel-Version", "1.0").add("Generator", fmt::format("kernmill {}", program_version()));
  file.add("Root-Is-Purelib", name.platform == Strings{"any"} ? "true" : "false");
  if (!name.build.empty()) file.add("Build", name.build);
  for (const std::string& tag : name.tags()) file.add("Tag", tag);
  return file.str();
}

fs::path write_wheel(const fs::path& folder, const WheelName& name, std::vector<WheelEntry> entries,
                     unsigned threads) {
  WheelEntry record{.name = name.dist_info() + "/RECORD"};
  entries.push_back({.name = name.dist_info() + "/WHEEL", .text = wheel_file_text(name)});
  check_paths(name, entries, record.name);
  sort_entries(name, entries);
  // A little within PyPI's limits, since RECORD is not counted.
  const PackOptions options{.modified = dos_time(fixed_build_time().value_or(0)),
                            .threads = threads == 0 ? available_cpus() : threads,
                            .ratio_from = kPypiRatioFrom - (1 << 20),
                            .max_ratio = kPypiMaxRatio - 1};
  const fs::path path = folder / name.str();
  ZipWriter zip(path);
  const Strings digests = pack_entries(zip, entries, options);
  for (size_t i = 0; i < entries.size(); ++i) {
    const std::string size = std::to_string(zip.members()[i].size);
    record.text += RecordRow{entries[i].name, record_hash(digests[i]), size}.str();
  }
  record.text += RecordRow{record.name}.str();
  pack_entries(zip, {record}, options);
  zip.commit();
  return path;
}

}  // namespace km
