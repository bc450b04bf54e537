#include "launcher/journal.hpp"

#include <fcntl.h>
#include <unistd.h>

#include "base/process.hpp"
#include "base/url.hpp"
#include "pipeline/settings.hpp"
#include "preload/notes.hpp"

namespace km {

// A line of five fields, divided by tabs, and four more if a farm was used. One write keeps it
// whole among those of others.
void record(const Launch& launch) {
  constexpr off_t kLargest = 1 << 20;
  const std::string of_run = get_env(kJournalVariable);
  std::error_code ignored;
  if (of_run.empty()) fs::create_directories(cache_dir(), ignored);
  const fs::path path = of_run.empty() ? cache_dir() / "cc.log" : fs::path(of_run);
  const Fd file(open(path.c_str(), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600));
  if (of_run.empty() && lseek(file.get(), 0, SEEK_END) > kLargest)
    std::ignore = ftruncate(file.get(), 0);
  const auto field = [](std::string text) {
    std::ranges::replace_if(text, [](char c) { return c == '\t' || c == '\n'; }, ' ');
    return text.empty() ? "-" : hide_secrets(text);
  };
  const std::string farm =
      launch.uploaded == 0
          ? ""
          : fmt::format("\t{} on the farm\t{} bytes up\t{} bytes down\t{}", launch.remote,
                        launch.uploaded, launch.downloaded, field(launch.came_back));
  const std::string line =
      fmt::format("{} ran\t{} reused\t{}\t{}\t{}{}\n", launch.ran, launch.reused,
                  field(launch.bypass), field(launch.command), field(launch.uncut), farm);
  std::ignore = write(file.get(), line.data(), line.size());
}

std::vector<Launch> read_journal(std::string_view text) {
  const auto count = [](const std::string& field) {
    return parse_number(field.substr(0, field.find(' '))).value_or(0);
  };
  const auto text_of = [](const std::string& field) { return field == "-" ? "" : field; };
  std::vector<Launch> launches;
  for (const std::string_view line : lines(text)) {
    Strings fields = split(line, "\t");
    if (fields.size() != 5 && fields.size() != 9) continue;
    fields.resize(9);
    launches.push_back({fields[3], text_of(fields[2]), count(fields[0]), count(fields[1]),
                        text_of(fields[4]), count(fields[5]), count(fields[6]), count(fields[7]),
                        text_of(fields[8])});
  }
  return launches;
}

}  // namespace km
