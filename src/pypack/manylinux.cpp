#include "pypack/manylinux.hpp"

#include "base/embedded.hpp"
#include "formats/document.hpp"

namespace km {
namespace {

struct Ban {
  Strings libraries;  // empty for any file
  std::optional<Version> until;
};

struct Rules {
  Value document = parse_toml(embedded("audit/manylinux.toml"), "manylinux.toml");
  std::map<std::string, Version, std::less<>> since;
  std::map<std::string, Ban> bans;

  Rules() {
    for (const std::string& name : document.find("libraries").strings()) since[name] = {};
    for (const Value& entry : document.find("since").entries())
      since[entry.key()] = entry.version();
    for (const Value& ban : document.find("banned").items()) {
      for (const std::string& symbol : ban.find("symbols").strings())
        bans[symbol] = {ban.find("libraries").strings(), ban.find("until").optional_version()};
    }
  }
};

const Rules& rules() {
  static const Rules rules;
  return rules;
}

bool is_loader(std::string_view soname) { return soname.starts_with("ld-linux"); }

std::string_view family_of(std::string_view version) {
  return version.substr(0, version.find('_'));
}

}  // namespace

const std::vector<Policy>& Policy::all(const std::string& cpu) {
  static const auto by_cpu = [] {
    std::map<std::string, std::vector<Policy>> policies{{"", {}}};
    const Strings families = rules().document.find("families").strings();
    for (const char* known : {"x86_64", "aarch64"}) {
      for (const Value& row : rules().document.find(known).entries()) {
        Policy& policy = policies[known].emplace_back();
        policy.glibc_ = Version::parse(row.key()).value();
        const Strings limits = split(row.string(), " ");
        for (size_t i = 0; i < families.size(); ++i)
          policy.limits_[families[i]] = Version::parse(limits.at(i)).value();
      }
      std::ranges::sort(policies[known], {}, &Policy::glibc_);
    }
    return policies;
  }();
  return by_cpu.at(by_cpu.contains(cpu) ? cpu : "");
}

std::optional<Policy> Policy::at(const Version& glibc, const std::string& cpu) {
  const auto& policies = all(cpu);
  const auto above = std::ranges::upper_bound(policies, glibc, {}, &Policy::glibc_);
  if (above == policies.begin()) return std::nullopt;
  Policy policy = *std::prev(above);
  if (policy.glibc_ != glibc) policy.limits_["GLIBC"] = policy.glibc_ = glibc;
  return policy;
}

std::string Policy::name() const {
  return fmt::format("manylinux_{}_{}", glibc_.major(), glibc_.minor());
}

bool Policy::has_library(const std::string& soname) const {
  const auto found = rules().since.find(soname);
  return is_loader(soname) || (found != rules().since.end() && found->second <= glibc_);
}

bool Policy::offers(std::string_view version) const {
  const auto limit = limits_.find(family_of(version));
  if (limit == limits_.end() || version == limit->first) return true;
  if (const auto number = Version::parse(version.substr(limit->first.size() + 1)))
    return number <= limit->second;
  const auto named = rules().since.find(version);
  return named != rules().since.end() && named->second <= glibc_;
}

std::string Policy::limit(std::string_view version) const {
  const auto found = limits_.find(family_of(version));
  if (found == limits_.end() || found->second == Version()) return {};
  return found->first + "_" + found->second.str();
}

bool Policy::bans(const std::string& symbol, const Strings& needed) const {
  const auto found = rules().bans.find(symbol);
  if (found == rules().bans.end()) return false;
  const auto& [libraries, until] = found->second;
  return (!until || glibc_ < until) &&
         (libraries.empty() || std::ranges::find_first_of(needed, libraries) != needed.end());
}

bool is_system_library(const std::string& soname) {
  return is_loader(soname) || rules().since.contains(soname);
}

std::optional<Version> parse_policy(std::string_view name) {
  const Strings parts = split(lower(name), "_.");
  if (parts.empty()) return std::nullopt;
  if (parts[0] == "manylinux1") return Version(2, 5);
  if (parts[0] == "manylinux2010") return Version(2, 12);
  if (parts[0] == "manylinux2014") return Version(2, 17);
  const size_t first = parts[0] == "manylinux" ? 1 : 0;
  if (parts.size() < first + 2 || parts[first] != "2") return std::nullopt;
  return Version::parse("2." + parts[first + 1]);
}

}  // namespace km
