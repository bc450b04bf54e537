#include "publish/uv_pins.hpp"

#include "pypack/pep508.hpp"

namespace km {
namespace {

// The machines that take a wheel. An empty part takes all.
struct Takers {
  std::string system;
  std::string cpu;
  uint64_t oldest = 0;  // minor versions of Python 3
  uint64_t newest = UINT64_MAX;

  explicit Takers(const WheelName& name) {
    const std::string& platform = name.platform[0];
    if (platform != "any") {
      const bool windows = platform.starts_with("win");
      system = windows ? "win32" : platform.starts_with("macosx") ? "darwin" : "linux";
      cpu = platform.ends_with("x86_64") ? "x86_64" : platform.substr(platform.rfind('_') + 1);
      if (windows) cpu = cpu == "amd64" ? "AMD64" : cpu == "arm64" ? "ARM64" : "x86";
      if (cpu == "universal2") cpu.clear();
    }
    std::vector<uint64_t> minors;
    for (const std::string& tag : name.python) {
      if (tag.starts_with("cp3")) minors.push_back(parse_number(tag.substr(3)).value_or(0));
    }
    if (minors.empty()) return;
    oldest = std::ranges::min(minors);
    if (!contains(name.abi, "abi3")) newest = std::ranges::max(minors);
  }

  bool overlap(const Takers& other) const {
    const auto meet = [](const auto& a, const auto& b) { return a.empty() || b.empty() || a == b; };
    return meet(system, other.system) && meet(cpu, other.cpu) && oldest <= other.newest &&
           other.oldest <= newest;
  }

  std::string marker() const {
    Strings parts;
    if (!system.empty()) parts.push_back(fmt::format("sys_platform == '{}'", system));
    if (!cpu.empty()) parts.push_back(fmt::format("platform_machine == '{}'", cpu));
    if (oldest > 0) {
      parts.push_back(
          fmt::format("python_version {} '3.{}'", oldest == newest ? "==" : ">=", oldest));
    }
    if (newest != UINT64_MAX && newest != oldest) {
      parts.push_back(fmt::format("python_version <= '3.{}'", newest));
    }
    return join(parts, " and ");
  }
};

// Leaves out, and counts, each wheel whose takers an earlier one serves.
UvPin pin_of(const std::vector<PinnedWheel>& wheels, size_t& left_out) {
  UvPin pin{.toml =
                fmt::format("[tool.uv.sources]\n{} = [\n", canonical_name(wheels[0].name.name))};
  std::vector<Takers> served;
  for (const PinnedWheel& wheel : wheels) {
    const Takers takers(wheel.name);
    if (std::ranges::any_of(served, [&](const Takers& some) { return some.overlap(takers); })) {
      ++left_out;
      continue;
    }
    served.push_back(takers);
    if (!wheel.variant.empty()) append_new(pin.variants, {wheel.variant});
    const std::string marker = takers.marker();
    pin.toml += fmt::format("  {{ url = {}{} }},\n", json_string(wheel.url),
                            marker.empty() ? "" : ", marker = " + json_string(marker));
  }
  pin.toml += "]\n";
  return pin;
}

}  // namespace

std::vector<UvPin> url_pins(const std::vector<PinnedWheel>& wheels) {
  if (wheels.empty()) return {};
  size_t left_out = 0;
  if (UvPin all = pin_of(wheels, left_out); left_out == 0) return {std::move(all)};
  std::map<std::string, std::vector<PinnedWheel>> by_variant;
  for (const PinnedWheel& wheel : wheels) by_variant[wheel.variant].push_back(wheel);
  std::vector<UvPin> pins;
  pins.reserve(by_variant.size());
  for (const auto& [variant, some] : by_variant) pins.push_back(pin_of(some, left_out));
  return pins;
}

UvPin index_pin(const Strings& projects, const Strings& variants, const std::string& url) {
  Strings words{projects.size() == 1 ? projects[0] : "wheels"};
  append(words, variants);
  const std::string name = json_string(join(words, "-"));
  UvPin pin{variants, "[tool.uv.sources]\n"};
  for (const std::string& project : projects) {
    pin.toml += fmt::format("{} = {{ index = {} }}\n", project, name);
  }
  pin.toml += fmt::format("\n[[tool.uv.index]]\nname = {}\nurl = {}\nexplicit = true\n", name,
                          json_string(url));
  return pin;
}

std::string pins_text(const std::vector<UvPin>& pins) {
  Strings texts;
  for (const auto& [variants, toml] : pins) {
    texts.push_back(variants.empty() ? toml : fmt::format("# {}\n{}", join(variants, ", "), toml));
  }
  return join(texts, "\n");
}

}  // namespace km
