// A Value knows its line, but not its column. So each edit is tried at every place that
// looks right, and the one is kept whose document is the intended one.
#include "project/migration.hpp"

#include "base/error.hpp"
#include "base/utf8.hpp"
#include "project/build_toml.hpp"

namespace km {
namespace {

// Every value that is no table, as JSON, by its keys.
using Leaves = std::map<Strings, std::string>;

void add_leaves(const Value& value, const Strings& path, Leaves& leaves) {
  const bool table = value.type() == Value::Type::table;
  leaves[path] = table ? "{}" : to_json(value);
  if (!table) return;
  for (const Value& entry : value.entries()) {
    Strings deeper = path;
    deeper.push_back(entry.key());
    add_leaves(entry, deeper, leaves);
  }
}

// Empty if it is not TOML.
Leaves leaves_of(const std::string& text) {
  Leaves leaves;
  try {
    add_leaves(parse_toml(text, ""), {}, leaves);
  } catch (const InputError&) {
    leaves.clear();
  }
  return leaves;
}

class ManifestText {
 public:
  ManifestText(std::string text, std::string name)
      : text_(std::move(text)), name_(std::move(name)), eol_(has(text_, "\r\n") ? "\r\n" : "\n") {}

  // To [general], beside the key `anchor`, and in its style.
  void add_number(const std::string& key, int number, const std::string& anchor) {
    const std::string pair = fmt::format("{} = {}", key, number);
    Strings candidates;
    for (const size_t at : places_of(anchor)) {
      const size_t start = text_.rfind('\n', at) + 1;
      const size_t end = std::min(text_.find_first_of("\r\n", at), text_.size());
      // Indentation, and `general.` where the keys are dotted.
      const std::string lead = decode_text(text_.substr(start, at - start));
      candidates.push_back(std::string(text_).insert(end, eol_ + lead + pair));
      candidates.push_back(std::string(text_).insert(at, pair + ", "));
    }
    choose(candidates, {"general", key}, to_json(number));
  }

  void rename(const std::string& from, const std::string& to) {
    Strings candidates;
    for (size_t at = 0; (at = text_.find(from, at)) != std::string::npos; ++at)
      candidates.push_back(std::string(text_).replace(at, from.size(), to));
    choose(candidates, {"general", "name"}, to_json(to));
  }

  // Of an edition that says what it is.
  void renumber(int from, int to) {
    Strings candidates;
    for (const size_t key : places_of("edition")) {
      if (const size_t at = text_.find(std::to_string(from), key); at != std::string::npos)
        candidates.push_back(std::string(text_).replace(at, 1, std::to_string(to)));
    }
    choose(candidates, {"general", "edition"}, to_json(to));
  }

  // `backend = "cuda"` becomes `language = "cpp-cuda"`.
  void name_language(const SourceGroup& table) {
    constexpr std::string_view kOld = "backend";
    Strings candidates;
    for (size_t key = 0; (key = text_.find(kOld, key)) != std::string::npos; ++key) {
      if (const size_t at = text_.find(table.backend, key); at != std::string::npos) {
        candidates.push_back(
            std::string(text_).insert(at, "cpp-").replace(key, kOld.size(), "language"));
      }
    }
    choose(candidates, {"kernel", table.label, "language"}, to_json("cpp-" + table.backend),
           {"kernel", table.label, "backend"});
  }

  void add_table(const std::string& key) {
    const std::string gap = text_.ends_with('\n') ? eol_ : eol_ + eol_;
    choose({fmt::format("{}{}[{}]{}", text_, gap, key, eol_)}, {key}, "{}");
  }

  const std::string& text() const { return text_; }

 private:
  // Where a key may start, with its quote if it has one.
  std::vector<size_t> places_of(const std::string& key) const {
    std::vector<size_t> places;
    for (size_t at = 0; (at = text_.find(key, at)) != std::string::npos; ++at)
      places.push_back(at > 0 && has("\"'", text_.substr(at - 1, 1)) ? at - 1 : at);
    return places;
  }

  void choose(const Strings& candidates, const Strings& path, const std::string& json,
              const Strings& replaced = {}) {
    Leaves wanted = leaves_of(text_);
    if (!replaced.empty()) wanted.erase(replaced);
    wanted[path] = json;
    const auto found = std::ranges::find(candidates, wanted, leaves_of);
    if (found == candidates.end()) {
      throw InputError(fmt::format("{}: there is no place for `{}`", name_, join(path, ".")),
                       fmt::format("set it to {} by hand, and run this again", trim(json)));
    }
    text_ = *found;
  }

  std::string text_;
  std::string name_;
  std::string eol_;
};

}  // namespace

std::string to_current_edition(const std::string& text, const std::string& name) {
  const Value manifest = parse_toml(text, name);
  const Project project = parse_build_toml(manifest);
  if (project.edition == kNewestEdition) return text;
  const Value general = manifest.find("general");
  general.require("license", "\"Apache-2.0\"");

  // UTF-16 becomes UTF-8, as TOML demands.
  ManifestText edited(text.find('\0') == std::string::npos ? text : decode_text(text), name);
  if (const std::string old = general.find("name").string(); old != project.name)
    edited.rename(old, project.name);
  if (!general.find("version")) edited.add_number("version", 1, "name");
  if (general.find("edition")) {
    edited.renumber(project.edition, kNewestEdition);
  } else {
    edited.add_number("edition", kNewestEdition, "version");
  }
  for (const SourceGroup& table : project.kernel.tables()) edited.name_language(table);
  if (project.framework == Framework::noarch && !manifest.find("torch-noarch"))
    edited.add_table("torch-noarch");
  parse_build_toml(parse_toml(edited.text(), name));
  return edited.text();
}

}  // namespace km
