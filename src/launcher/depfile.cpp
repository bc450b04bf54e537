#include "launcher/depfile.hpp"

namespace km {
namespace {

std::string as_gcc_spells(std::string_view path) {
  while (path.starts_with("./"))
    path.remove_prefix(std::min(path.find_first_not_of('/', 1), path.size()));
  return std::string(path);
}

std::string gcc_rule(const Strings& targets, const Strings& files) {
  constexpr size_t kWidth = 72;
  std::string text;
  size_t column = 0;
  const auto write = [&](const std::string& word) {
    if (column > 0 && column + word.size() > kWidth) {
      text += " \\\n";
      column = 0;
    }
    const std::string spaced = text.empty() ? word : " " + word;
    text += spaced;
    column += spaced.size();
  };
  for (const std::string& target : targets) write(as_gcc_spells(target));
  text += ':';
  ++column;
  std::ranges::for_each(files, write);
  return text + "\n";
}

}  // namespace

std::string depfile_text(const Depfile& depfile, const Strings& files, bool as_nvcc) {
  Strings quoted;
  for (const std::string& file : files)
    quoted.push_back(make_quoted(as_nvcc ? file : as_gcc_spells(file)));
  drop_repeats(quoted);
  std::string text =
      as_nvcc ? fmt::format("{} : {}\n", join(depfile.targets, " "), join(quoted, " \\\n    "))
              : gcc_rule(depfile.targets, quoted);
  for (size_t i = 1; depfile.phony && i < quoted.size(); ++i)
    text += fmt::format("{}{}:\n", as_nvcc ? "\n" : "", quoted[i]);
  return text;
}

}  // namespace km
