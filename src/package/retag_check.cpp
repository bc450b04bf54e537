#include "package/retag_check.hpp"

#include "audit/audit.hpp"
#include "audit/open_wheel.hpp"
#include "base/error.hpp"

namespace km {
namespace {

Claims claims_on(WheelName name, const std::string& platform) {
  name.platform = {platform};
  return wheel_claims(name, {});
}

bool implies(const Claims& known, const Claims& wanted) {
  return known.os == "linux" && wanted.os == "linux" && !known.cpu.empty() &&
         known.cpu == wanted.cpu && (!wanted.glibc || (known.glibc && known.glibc <= wanted.glibc));
}

Strings further_platforms(const WheelName& from, const WheelName& to) {
  Strings further = to.platform;
  std::erase_if(further, [&](const std::string& wanted) {
    return std::ranges::any_of(from.platform, [&](const std::string& known) {
      return known == wanted || implies(claims_on(from, known), claims_on(to, wanted));
    });
  });
  return further;
}

bool promises_more_pythons(const WheelName& from, const WheelName& to) {
  const PythonClaim known = *wheel_claims(from, {}).python;
  const PythonClaim wanted = *wheel_claims(to, {}).python;
  if (known.abi == PythonClaim::Abi::none) return false;
  if (known.abi == PythonClaim::Abi::exact) return from.python != to.python || from.abi != to.abi;
  const bool free_threaded = to.abi != from.abi && to.abi[0].ends_with('t');
  return wanted.abi == PythonClaim::Abi::none || wanted.version < known.version || free_threaded;
}

}  // namespace

bool promises_more(const WheelName& from, const WheelName& to) {
  return promises_more_pythons(from, to) || !further_platforms(from, to).empty();
}

Findings check_new_tags(const fs::path& wheel, const WheelName& from, const WheelName& to,
                        const fs::path& scratch) {
  Artifact artifact = open_wheel(wheel, scratch);
  for (const Finding& finding : artifact.findings) {
    if (finding.code != "damaged-file") continue;
    throw InputError(fmt::format("{}: {} {}", wheel.string(), finding.file, finding.message),
                     "download or build it again, or retag it as it is with --no-check");
  }
  Findings findings;
  const auto judge = [&](const std::string& platform, bool about_python) {
    artifact.claims = claims_on(to, platform);
    for (const Finding& finding : check_tags(artifact)) {
      if ((finding.code == "python-abi") == about_python) findings.push_back(finding);
    }
  };
  for (const std::string& platform : further_platforms(from, to)) judge(platform, false);
  if (promises_more_pythons(from, to)) judge(to.platform[0], true);
  return findings;
}

}  // namespace km
