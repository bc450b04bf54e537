// Each project has a marked part of a release's notes. The rest belongs to whoever wrote it.
#pragma once

#include "publish/destination.hpp"

namespace km {

// Begins the notes of a release that kernmill made, which tells its own unfinished draft from one
// that somebody means to publish later.
constexpr std::string_view kOwnRelease = "<!-- made by kernmill -->";

// `notes` with the shipment's part added, or brought up to date. `preface` is the user's Markdown.
std::string with_own_notes(const std::string& notes, const Shipment& shipment,
                           const std::string& preface, const std::vector<UvPin>& pins);

}  // namespace km
