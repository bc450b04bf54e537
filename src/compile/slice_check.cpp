#include "compile/slice_check.hpp"

#include <map>
#include <set>

#include "base/error.hpp"
#include "engine/diagnostics.hpp"
#include "formats/cxx_excerpt.hpp"
#include "formats/elf.hpp"
#include "verify/ptx_parts.hpp"

namespace km {
namespace {

bool is_declaration(std::string_view line) {
  return line.starts_with('.') && has_any(line, {".entry ", ".func ", ".global ", ".const "});
}

// The name in `.visible .entry name(`, `.func (.param .b32 result) name` or `.global .b8 name[4];`.
std::string_view declared_name(std::string_view line) {
  line = line.substr(0, line.find_first_of("=[;", line.rfind(')') + 1));
  line = trim(line.ends_with('(') ? line.substr(0, line.size() - 1) : line);
  if (line.ends_with("()")) line.remove_suffix(2);
  return line.substr(line.rfind(' ') + 1);
}

std::string readable(std::string_view symbol) {
  constexpr size_t kLongest = 160;
  const std::string name = demangle(std::string(symbol));
  return name.size() <= kLongest ? name : name.substr(0, kLongest) + "...";
}

}  // namespace

void require_same_ptx(std::string_view full, std::string_view sliced) {
  const auto code = [](std::string_view ptx) {
    auto all = lines(ptx);
    std::erase_if(all,
                  [](std::string_view line) { return line.empty() || line.starts_with("//"); });
    return all;
  };
  const auto ours = code(sliced);
  const auto theirs = code(full);
  if (ours == theirs) return;
  const auto differs = std::ranges::mismatch(theirs, ours).in1;
  std::string_view subject;
  for (auto line = theirs.begin(); line != theirs.end() && line <= differs; ++line) {
    if (is_declaration(*line)) subject = declared_name(*line);
  }
  throw Error(fmt::format("the lead arch's slice gives other PTX than its full pass{}",
                          subject.empty() ? "" : ", first at `" + readable(subject) + "`"));
}

void require_complete_ptx(std::string_view ptx, const NvccStub& stub) {
  std::set<std::string_view> defined;
  for (const std::string_view line : lines(ptx)) {
    if (!is_declaration(line)) continue;
    const std::string_view name = declared_name(line);
    if (!line.starts_with(".extern")) {
      defined.insert(name);
    } else if (name.starts_with("_Z") && has(line, ".func")) {
      throw Error(fmt::format("its slice calls `{}` but does not define it", readable(name)));
    }
  }
  for (const auto* list : {&stub.kernels, &stub.variables}) {
    for (const Registered& entity : *list) {
      if (!defined.contains(entity.symbol))
        throw Error(fmt::format("its slice lacks `{}`", readable(entity.symbol)));
    }
  }
}

void require_same_order(std::string_view ptx, std::string_view lead_ptx, const NvccStub& stub) {
  const auto names = [](std::string_view text, bool kernels) {
    std::vector<std::string_view> all;
    for (const std::string_view line : lines(text)) {
      if (!is_declaration(line) || has(line, ".func ") || has(line, ".entry ") != kernels) continue;
      if (!is_numbered_literal(declared_name(line))) all.push_back(declared_name(line));
    }
    return all;
  };
  for (const bool kernels : {true, false}) {
    if (std::ranges::any_of(kernels ? stub.kernels : stub.variables, &Registered::is_instance) &&
        names(ptx, kernels) != names(lead_ptx, kernels)) {
      throw Error(fmt::format("its {} are not the lead arch's, in the same order",
                              kernels ? "kernels" : "device variables"));
    }
  }
}

std::string with_source_places(std::string_view log, std::string_view places) {
  const std::string marker = fmt::format("{}(", kPackedName);
  if (!has(log, marker)) return std::string(log);
  std::map<std::string_view, std::string_view> place_of;
  for (const std::string_view line : lines(places)) {
    place_of[line.substr(0, line.find(' '))] = line.substr(line.find(' ') + 1);
  }
  std::string result;
  for (std::string_view line : lines(log)) {
    const size_t close = line.find(')');
    if (line.starts_with(marker) && close != std::string_view::npos) {
      const auto found = place_of.find(line.substr(marker.size(), close - marker.size()));
      if (found != place_of.end()) {
        const size_t colon = found->second.rfind(':');
        result +=
            fmt::format("{}({}", found->second.substr(0, colon), found->second.substr(colon + 1));
        line.remove_prefix(close);
      }
    }
    result.append(line).push_back('\n');
  }
  return result;
}

std::string further_warnings(std::string_view log, std::string_view lead_log) {
  const auto headline = [](std::string_view text) { return text.substr(0, text.find('\n')); };
  std::set<std::string_view> known;
  for (const std::string_view message : log_messages(lead_log)) known.insert(headline(message));
  std::string result;
  for (const std::string_view message : log_messages(log)) {
    if (!known.contains(headline(message)) && !message.starts_with(kPackedName) &&
        has(headline(message), "): warning")) {
      result.append(message).append("\n\n");
    }
  }
  return result;
}

}  // namespace km
