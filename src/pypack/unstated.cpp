#include "pypack/unstated.hpp"

#include "formats/document.hpp"
#include "pypack/wheel_layout.hpp"

namespace km {

CoreMetadata with_unstated_requirements(CoreMetadata metadata, const ZipReader& wheel) {
  const ZipMember* member = find_info(wheel.members(), kBuildRecord);
  if (member == nullptr) return metadata;
  const Value record =
      parse_json(wheel.read_small(*member, kMaxMetadataSize),
                 fmt::format("{} in {}", kBuildRecord, display_path(wheel.path())));
  for (const std::string& text : record.find(kUnstatedKey).strings())
    metadata.add("Requires-Dist", text);
  return metadata;
}

}  // namespace km
