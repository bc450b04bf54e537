#include "project/flag_paths.hpp"

#include "compilers/flags.hpp"

namespace km {
namespace {

// As gcc splits it.
Strings response_words(std::string_view text) {
  Strings words;
  bool within = false;
  char quote = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (quote == 0 && has(" \t\r\n\f\v", {&c, 1})) {
      within = false;
      continue;
    }
    if (!std::exchange(within, true)) words.emplace_back();
    if (c == '\\') {
      words.back() += text.substr(++i, 1);
    } else if (quote == 0 ? c == '"' || c == '\'' : c == quote) {
      quote = quote == 0 ? c : '\0';
    } else {
      words.back() += c;
    }
  }
  std::erase(words, "");
  return words;
}

// One that is missing or names itself stays, for the compiler to report.
class ResponseReader {
 public:
  ResponseReader(const fs::path& root, Strings& files) : root_(root), files_(files) {}

  Strings expand(const Strings& flags) {
    Strings all;
    for (const std::string& flag : flags)
      append(all, flag.starts_with("-Wl,") && has(flag, ",@") ? for_linker(flag) : words(flag));
    return all;
  }

 private:
  Strings for_linker(const std::string& flag) {
    Strings all;
    for (const std::string& word : expand(split(flag.substr(4), ",")))
      append(all, has(word, ",") ? Strings{"-Xlinker", word} : Strings{"-Wl," + word});
    return all;
  }

  Strings words(const std::string& flag) {
    if (!flag.starts_with('@')) return {flag};
    const std::string path =
        fs::path(replace_all(flag.substr(1), "{root}", ".")).lexically_normal();
    if (!is_file(root_ / path) || contains(open_, path)) return {flag};
    append_new(files_, {path});
    open_.push_back(path);
    Strings all = expand(response_words(read_text(root_ / path)));
    open_.pop_back();
    return all;
  }

  const fs::path& root_;
  Strings& files_;
  Strings open_;
};

class FlagRooter {
 public:
  // With `links`, a word that is no option is a file to link.
  FlagRooter(const fs::path& root, bool links) : root_(root), links_(links) {}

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

  std::string path(uint32_t effects, const std::string& text) const {
    if (text.empty() || starts_with_any(text, {"/", "-", "{root}"})) return text;
    std::error_code ignored;
    const bool found =
        (effects & kForcesHeader) != 0 ? is_file(root_ / text) : fs::exists(root_ / text, ignored);
    const bool ours = (effects & kWritesPath) != 0 || ((effects & kReadsPath) != 0 && found);
    return ours ? "{root}/" + text : text;
  }

  const fs::path& root_;
  bool links_;
  const FlagRule* awaited_ = nullptr;  // the option whose value comes next
  bool next_is_list_ = false;
};

}  // namespace

Strings with_response_files(const Strings& flags, const fs::path& root, int depth) {
  constexpr int kDeepest = 4;  // one may name itself
  Strings all;
  for (const Flag& flag : parse_flags(flags)) {
    if (!flag.forwarded) append(all, flag.words);
    if (!flag.has(kListsFlags) || depth == kDeepest) continue;
    for (const std::string& file : split(replace_all(flag.value, "{root}", "."), ",")) {
      const Strings words = response_words(try_read_file(root / file).value_or(""));
      append(all, with_response_files(words, root, depth + 1));
    }
  }
  return all;
}

void root_flag_paths(Project& project) {
  const auto root = [&](Strings& flags, bool links = false) {
    FlagRooter rooter(project.root, links);
    for (std::string& flag : flags) flag = rooter.flag(flag);
  };
  const auto root_all = [&](BinarySpec& binary) {
    ResponseReader reader(project.root, binary.response_files);
    binary.link.flags = reader.expand(binary.link.flags);
    for (SourceGroup& group : binary.groups) {
      for (Strings* flags : {&group.c_flags, &group.cxx_flags}) *flags = reader.expand(*flags);
      for (Strings* flags : {&group.c_flags, &group.cxx_flags, &group.nvcc_flags}) root(*flags);
    }
    root(binary.link.flags, true);
  };
  root_all(project.kernel);
  std::ranges::for_each(project.targets, root_all);
}

}  // namespace km
