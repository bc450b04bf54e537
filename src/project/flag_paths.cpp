// Two passes over each list of flags. ResponseReader puts the words of response files in their
// place. FlagRooter then asks the flag table which values are paths, also within lists such as
// `-Wl,a,b`, and roots those that the project has or that a tool will write.
#include "project/flag_paths.hpp"

#include "compilers/command.hpp"

namespace km {
namespace {

// Reads response files, and those that they name. One that is missing or names itself is left for
// the compiler to report.
struct ResponseReader {
  fs::path root;
  Strings files;  // all that were read
  Strings open;

  // Each `@file` of gcc or the linker gives way to its words.
  Strings replace(const Strings& flags) {
    Strings all;
    for (const std::string& flag : flags) {
      if (flag.starts_with("-Wl,") && has(flag, ",@")) {
        for (const std::string& word : replace(split(flag.substr(4), ",")))
          append(all, has(word, ",") ? Strings{"-Xlinker", word} : Strings{"-Wl," + word});
      } else if (!flag.starts_with('@') || !read(flag.substr(1), &ResponseReader::replace, all)) {
        all.push_back(flag);
      }
    }
    return all;
  }

  // Any flag that names such files stays, and their words follow it.
  Strings follow(const Strings& flags) {
    Strings all;
    for (const Flag& flag : parse_flags(flags)) {
      if (!flag.forwarded) append(all, flag.words);
      if (!flag.has(kListsFlags)) continue;
      for (const auto& name : split(flag.value, ",")) read(name, &ResponseReader::follow, all);
    }
    return all;
  }

  bool read(const std::string& name, decltype(&ResponseReader::follow) expand, Strings& all) {
    const std::string path = fs::path(replace_all(name, "{root}", ".")).lexically_normal();
    if (!is_file(root / path) || contains(open, path)) return false;
    append_new(files, {path});
    open.push_back(path);
    append(all, (this->*expand)(quoted_words(read_text(root / path))));
    open.pop_back();
    return true;
  }
};

class FlagRooter {
 public:
  // With `links`, a word that is no option is a file to link.
  FlagRooter(const Project& project, bool links)
      : root_(project.root), generators_(project.generators), links_(links) {}

  // Word by word, since a path may follow its option in a flag of its own, as after -Xlinker.
  std::string flag(const std::string& text) {
    const FlagRule& rule = rule_for(text);
    if (std::exchange(next_is_list_, false)) return words(text);
    if ((rule.effects & kForwards) == 0) return word(text);
    next_is_list_ = text == rule.name && !has(text, "linker");
    const size_t at = value_start(rule, text);
    return text == rule.name ? text : text.substr(0, at) + words(text.substr(at));
  }

 private:
  std::string words(const std::string& list) {
    const size_t end = list.find(',');
    const std::string first = word(list.substr(0, end));
    return end == std::string::npos ? first : first + "," + words(list.substr(end + 1));
  }

  static size_t value_start(const FlagRule& rule, const std::string& text) {
    return rule.name.size() + (text[rule.name.size()] == '=' ? 1 : 0);
  }

  std::string word(const std::string& text) {
    if (const FlagRule* option = std::exchange(awaited_, nullptr))
      return path(option->effects, text);
    const FlagRule& rule = rule_for(text);
    if (rule.name.empty()) return links_ && is_file(root_ / text) ? path(kReadsPath, text) : text;
    if (rule.takes_value() && text == rule.name) awaited_ = &rule;
    const size_t at = value_start(rule, text);
    return text.substr(0, at) + path(rule.effects, text.substr(at));
  }

  std::string path(uint64_t effects, const std::string& text) const {
    if (text.empty() || starts_with_any(text, {"/", "-", "{root}"})) return text;
    std::error_code ignored;
    const bool found = generators_.reach(fs::path(text).lexically_normal().native()) ||
                       ((effects & kForcesHeader) != 0 ? is_file(root_ / text)
                                                       : fs::exists(root_ / text, ignored));
    const bool ours = (effects & kWritesPath) != 0 || ((effects & kReadsPath) != 0 && found);
    return ours ? "{root}/" + text : text;
  }

  const fs::path& root_;
  const Generators& generators_;
  bool links_;
  const FlagRule* awaited_ = nullptr;  // the option whose value comes next
  bool next_is_list_ = false;
};

}  // namespace

Strings rooted_flags(Strings flags, const Project& project, FlagsFor tool,
                     Strings* response_files) {
  ResponseReader reader{project.root};
  if (tool != FlagsFor::nvcc) flags = reader.replace(flags);
  if (response_files != nullptr) append_new(*response_files, reader.files);
  FlagRooter rooter(project, tool == FlagsFor::linker);
  for (std::string& flag : flags) flag = rooter.flag(flag);
  return flags;
}

Strings with_response_files(const Strings& flags, const fs::path& root) {
  return ResponseReader{root}.follow(flags);
}

void root_flag_paths(Project& project) {
  const auto root_all = [&](BinarySpec& binary) {
    const auto root = [&](Strings& flags, FlagsFor tool) {
      flags = rooted_flags(std::move(flags), project, tool, &binary.response_files);
    };
    root(binary.link.flags, FlagsFor::linker);
    for (SourceGroup& group : binary.groups) {
      root(group.c_flags, FlagsFor::gcc);
      root(group.cxx_flags, FlagsFor::gcc);
      root(group.nvcc_flags, FlagsFor::nvcc);
    }
  };
  root_all(project.kernel);
  std::ranges::for_each(project.targets, root_all);
}

}  // namespace km
