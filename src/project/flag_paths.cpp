#include "project/flag_paths.hpp"

namespace km {
namespace {

// Of GCC, nvcc and the linker. The path follows directly, after `=`, or as the next word.
const Strings kReadsPath{"@",
                         "-I",
                         "-L",
                         "-T",
                         "-isystem",
                         "-iquote",
                         "-idirafter",
                         "-include",
                         "-imacros",
                         "-isysroot",
                         "--sysroot",
                         "--include-directory",
                         "--include-path",
                         "--system-include",
                         "--pre-include",
                         "--options-file",
                         "-optf",
                         "--apply-controls",
                         "-specs",
                         "--specs",
                         "-fplugin",
                         "-fprofile-use",
                         "-fauto-profile",
                         "--library-path",
                         "--script",
                         "--version-script",
                         "-version-script",
                         "--dynamic-list",
                         "-dynamic-list",
                         "--export-dynamic-symbol-list",
                         "--retain-symbols-file",
                         "-retain-symbols-file",
                         "-rpath-link",
                         "--rpath-link"};
const Strings kWritesPath{"-Map", "--Map", "--dependency-file"};
// The next word is a name, even if the project has such a file.
const Strings kTakesName{"-soname", "--soname", "-h", "-l", "-u",
                         "-e",      "-z",       "-F", "-f", "--exclude-libs"};

bool forwards_words(std::string_view word) {
  return is_one_of(word, {"-Wl", "-Wp", "-Wa", "-Xlinker", "-Xpreprocessor", "-Xcompiler",
                          "--compiler-options"});
}

class FlagRooter {
 public:
  // With `links`, a word that is no option is a file to link.
  FlagRooter(const fs::path& root, bool links) : root_(root), links_(links) {}

  std::string flag(const std::string& text) {
    const std::string head = text.substr(0, text.find_first_of(",="));
    const bool listed =
        std::exchange(next_is_list_, is_one_of(text, {"-Xcompiler", "--compiler-options"}));
    if (!forwards_words(head)) return listed ? words(text) : word(text);
    return head == text ? text
                        : text.substr(0, head.size() + 1) + words(text.substr(head.size() + 1));
  }

 private:
  std::string words(const std::string& list) {
    const size_t end = list.find(',');
    const std::string first = word(list.substr(0, end));
    return end == std::string::npos ? first : first + "," + words(list.substr(end + 1));
  }

  std::string word(const std::string& text) {
    const std::string option = std::exchange(previous_, text);
    if (contains(kReadsPath, option) || contains(kWritesPath, option)) return path(option, text);
    for (const Strings* options : {&kReadsPath, &kWritesPath}) {
      for (const std::string& name : *options) {
        if (!text.starts_with(name) || text == name) continue;
        const size_t at = name.size() + (text[name.size()] == '=' ? 1 : 0);
        return text.substr(0, at) + path(name, text.substr(at));
      }
    }
    const bool input = links_ && !contains(kTakesName, option) && is_file(root_ / text);
    return input ? path("", text) : text;
  }

  std::string path(const std::string& option, const std::string& text) const {
    if (text.empty() || starts_with_any(text, {"/", "-", "{root}"})) return text;
    std::error_code ignored;
    const bool ours = contains(kWritesPath, option) ||
                      (is_one_of(option, {"-include", "-imacros", "--pre-include"})
                           ? is_file(root_ / text)
                           : fs::exists(root_ / text, ignored));
    return ours ? "{root}/" + text : text;
  }

  const fs::path& root_;
  bool links_;
  std::string previous_;
  bool next_is_list_ = false;
};

}  // namespace

Strings with_response_files(const Strings& flags, const fs::path& root) {
  constexpr size_t kMostFiles = 100;  // one may name itself
  Strings all = flags;
  for (size_t i = 0, files = 0; i < all.size() && files < kMostFiles; ++i) {
    bool listed = i > 0 && is_one_of(all[i - 1], {"--options-file", "-optf"});
    Strings words;
    for (const std::string& part : split(all[i], "=,")) {
      const std::string file = replace_all(part.substr(part[0] == '@' ? 1 : 0), "{root}", ".");
      if ((listed || part[0] == '@') && is_file(root / file)) {
        append(words, split(read_file(root / file), " \t\r\n\"'"));
        ++files;
      }
      listed |= is_one_of(part, {"--options-file", "-optf"});
    }
    all.insert(all.begin() + static_cast<std::ptrdiff_t>(i) + 1, words.begin(), words.end());
  }
  return all;
}

void root_flag_paths(Project& project) {
  const auto root = [&](Strings& flags, bool links = false) {
    FlagRooter rooter(project.root, links);
    for (std::string& flag : flags) flag = rooter.flag(flag);
  };
  const auto root_all = [&](BinarySpec& binary) {
    for (SourceGroup& group : binary.groups) {
      for (Strings* flags : {&group.c_flags, &group.cxx_flags, &group.nvcc_flags}) root(*flags);
    }
    root(binary.link.flags, true);
  };
  root_all(project.kernel);
  std::ranges::for_each(project.targets, root_all);
}

}  // namespace km
