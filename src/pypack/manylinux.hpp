// The policies of data/audit/manylinux.toml.
#pragma once

#include <map>

#include "formats/version.hpp"

namespace km {

class Policy {
 public:
  // For "x86_64" or "aarch64", oldest first; empty for any other CPU.
  static const std::vector<Policy>& all(const std::string& cpu);
  // For any glibc: between two policies, the older one with the newer glibc.
  static std::optional<Policy> at(const Version& glibc, const std::string& cpu);

  const Version& glibc() const { return glibc_; }
  // "manylinux_2_28".
  std::string name() const;
  bool has_library(const std::string& soname) const;
  // For "GLIBCXX_3.4.30" and the like. Families that it does not limit pass.
  bool offers(std::string_view version) const;
  // The highest version of that one's family, such as "GLIBCXX_3.4.24"; empty if it has none.
  std::string limit(std::string_view version) const;
  // For a file that needs these libraries.
  bool bans(const std::string& symbol, const Strings& needed) const;

 private:
  Version glibc_;
  std::map<std::string, Version, std::less<>> limits_;
};

// Whether some policy has it, or it is the dynamic loader.
bool is_system_library(const std::string& soname);

// The glibc of "manylinux_2_28", "manylinux2014_x86_64", "2_28" or "2.28".
std::optional<Version> parse_policy(std::string_view name);

}  // namespace km
