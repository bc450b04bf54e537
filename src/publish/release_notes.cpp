#include "publish/release_notes.hpp"

#include "publish/uv_pins.hpp"
#include "pypack/pep508.hpp"

namespace km {

std::string with_own_notes(const std::string& notes, const Shipment& shipment,
                           const std::string& preface, const std::vector<UvPin>& pins) {
  const std::string begin = fmt::format("<!-- kernmill: {} -->", canonical_name(shipment.name));
  const std::string end = replace_all(begin, "kernmill:", "end of");
  Strings parts{begin};
  if (!preface.empty()) parts.emplace_back(trim(preface));
  std::string source;
  if (const std::string& commit = shipment.release.commit; !commit.empty()) {
    const bool dirty = std::ranges::any_of(
        shipment.files, [](const DistFile& file) { return file.record && file.record->dirty; });
    // GitHub makes a link of "owner/name@commit".
    const std::string& repository = shipment.source_repository;
    source = fmt::format(", built from commit {}{}{}", repository.empty() ? "" : repository + "@",
                         commit, dirty ? " with uncommitted changes" : "");
  }
  parts.push_back(fmt::format("`{}` {}{}.", shipment.name, shipment.release.version, source));
  for (const UvPin& pin : pins) parts.push_back(fmt::format("```toml\n{}```", pins_text({pin})));
  parts.push_back(end);
  const std::string own = join(parts, "\n\n");

  const size_t from = notes.find(begin);
  const size_t to = notes.find(end, std::min(from, notes.size()));
  if (to == std::string::npos) return notes.empty() ? own : notes + "\n\n" + own;
  return notes.substr(0, from) + own + notes.substr(to + end.size());
}

}  // namespace km
