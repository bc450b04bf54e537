#include "project/wheel_settings.hpp"

#include "base/error.hpp"

namespace km {

std::string checked_platform(const std::string& text, const std::string& where) {
  constexpr std::string_view kFamily = "manylinux_2_";
  if (text == "linux" || (text.starts_with(kFamily) && parse_number(text.substr(kFamily.size()))))
    return text;
  throw InputError(fmt::format("{} cannot be \"{}\"", where, text),
                   R"(write "linux", or a policy like "manylinux_2_28", without the CPU)");
}

WheelSettings parse_wheel_settings(const Value& table) {
  table.allow_only(
      {"python-tags", "platform", "before-pack", "native-files", "max-size", "variant-wheels"});
  WheelSettings settings{.variant_wheels = table.find("variant-wheels").boolean_or(false),
                         .origin = table};
  if (const Value tags = table.find("python-tags")) {
    settings.tag_each_python = tags.choice({"widest", "each"}) == "each";
  }
  if (const Value platform = table.find("platform")) {
    settings.platform = checked_platform(platform.string(), platform.where());
  }
  if (const Value hook = table.find("before-pack")) {
    if (hook.type() != Value::Type::list || hook.items().empty()) {
      hook.fail("must list a program and its arguments",
                R"(write it like ["python3", "scripts/hook.py"])");
    }
    settings.before_pack = hook.strings();
  }
  if (const Value files = table.find("native-files")) settings.native_files = files.strings();
  if (const Value size = table.find("max-size")) {
    settings.max_size = parse_size(size.string());
    if (!settings.max_size) size.fail("is not a size", R"(write it like "100M" or "1.5G")");
  }
  return settings;
}

}  // namespace km
