#include "publish/workflow_steps.hpp"

#include "base/error.hpp"
#include "base/files.hpp"
#include "base/utf8.hpp"

namespace km {
namespace {

constexpr std::string_view kStepIndent = "      ";

Strings step_places() {
  Strings places{"setup"};
  for (const std::string work : {"build", "test", "windows", "macos", "publish"})
    append(places, {"before-" + work, "after-" + work});
  return places;
}

class StepReader {
 public:
  explicit StepReader(std::string name) : name_(std::move(name)) {}

  void read(std::string_view line) {
    ++number_;
    const std::string_view content = trim(line);
    const size_t depth = line.find_first_not_of(' ');
    if (content.empty()) {
      ++blanks_;
    } else if (content.starts_with('#') && (!indent_ || depth == 0 || depth < *indent_)) {
      return;
    } else if (depth == 0 && !is_item(content)) {
      if (content != "---") start_place(content);
    } else {
      add_line(line, depth);
    }
  }

  std::map<std::string, std::string> steps() && { return std::move(steps_); }

 private:
  static bool is_item(std::string_view text) { return text == "-" || text.starts_with("- "); }

  [[noreturn]] void fail(const std::string& problem, const std::string& hint) const {
    throw InputError(fmt::format("{}:{}: {}", name_, number_, problem), hint);
  }

  void start_place(std::string_view line) {
    const size_t colon = line.find(':');
    place_ = trim(line.substr(0, colon));
    if (!contains(step_places(), place_))
      fail(fmt::format("`{}` is no place for steps", printable(place_)),
           suggest(place_, step_places()));
    const std::string_view rest = colon == line.npos ? "?" : trim(line.substr(colon + 1));
    if (!rest.empty() && !rest.starts_with('#'))
      fail(fmt::format("`{}:` must stand alone on its line", place_), "list its steps below it");
    if (contains(seen_, place_))
      fail(fmt::format("`{}` appears twice", place_), "put its steps into one list");
    seen_.push_back(place_);
    indent_.reset();
  }

  void add_line(std::string_view line, size_t depth) {
    if (place_.empty()) fail("this step has no place", "put a line like `before-build:` above it");
    std::string& text = steps_[place_];
    if (!indent_) {
      indent_ = depth;
      blanks_ = 0;
      text =
          fmt::format("{}# `{}` of {}\n", kStepIndent, place_, fs::path(name_).filename().string());
    }
    const std::string_view rest = line.substr(depth);
    if (depth < *indent_ || (depth == *indent_ && !is_item(rest) && !rest.starts_with('#'))) {
      fail(fmt::format("this is not part of a step of `{}`", place_),
           "start each step with `- `, and indent them all alike, with spaces");
    }
    text.append(std::exchange(blanks_, 0), '\n');
    text += fmt::format("{}{}\n", kStepIndent, line.substr(*indent_));
  }

  std::string name_;
  unsigned number_ = 0;
  std::string place_;
  Strings seen_;
  std::optional<size_t> indent_;  // of this place's steps
  size_t blanks_ = 0;             // held back, since those at the end are no part of a step
  std::map<std::string, std::string> steps_;
};

}  // namespace

std::map<std::string, std::string> parse_workflow_steps(std::string_view text,
                                                        const std::string& name) {
  const std::string plain = replace_all(text, "\r\n", "\n");
  StepReader reader(name);
  for (const std::string_view line : lines(plain)) reader.read(line);
  return std::move(reader).steps();
}

}  // namespace km
