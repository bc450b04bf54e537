// The git tags that name a project's versions.
#pragma once

#include "project/release.hpp"

namespace km {

// As filters for GitHub. The first matches the tags that kernmill itself gives.
Strings release_tag_patterns(const Distribution& distribution);

// Whether the manifest spells its tags, and so may share a repository's with other projects.
bool names_its_tags(const Distribution& distribution);

// As `resolve_release`, for a release that `tag` has started. Of several tags on the commit, that
// one gives a version from git. Throws unless it names the version, however it spells it.
Release release_of_tag(const Distribution& distribution, ReleaseOverrides overrides,
                       const std::string& tag);

}  // namespace km
