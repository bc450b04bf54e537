// Tells kernmill's artifacts from whatever else lies where one is to go. Each `claim_` function
// throws InputError unless the place is free or kernmill's to replace.
#pragma once

#include "base/files.hpp"

namespace km {

// Like "kernmill" or "setuptools", from the WHEEL file.
std::string wheel_builder(const fs::path& wheel);
bool is_own_sdist(const fs::path& archive);

void claim_wheel(const fs::path& path, const std::string& builder = "kernmill");
void claim_sdist(const fs::path& path);
// Nor may it hold a file that its metadata does not list.
void claim_variant(const fs::path& dir, bool of_any_builder = false);

// `dir` is a build folder.
void claim_card(const fs::path& dir, const std::string& card, bool of_any_builder = false);
// Writes it, or with none removes that of an earlier build. Call it before the variants change.
void put_card(const fs::path& dir, const std::optional<std::string>& card);

}  // namespace km
