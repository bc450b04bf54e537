#include "formats/cxx_excerpt.hpp"

namespace km {
namespace {

using Move = Stretch::Move;

uint32_t count_lines(std::string_view text) {
  return static_cast<uint32_t>(std::ranges::count(text, '\n'));
}

// Holds back line markers until text follows, so that a file with nothing kept leaves no trace.
class Markers {
 public:
  explicit Markers(const Tokens& tokens) : tokens_(tokens) {}

  void add(const Stretch& stretch) {
    Marker marker{&stretch, stretch.line, stretch.move};
    if (marker.move == Move::returns) {
      const auto entered = std::find_if(pending_.rbegin(), pending_.rend(),
                                        [](const Marker& m) { return m.move == Move::enters; });
      if (entered != pending_.rend()) {
        pending_.erase(entered.base() - 1, pending_.end());
        marker.move = Move::stays;
      }
    }
    push(marker);
  }

  // Past the stretch's lines, which an include that follows must count.
  void skip(const Stretch& stretch, uint32_t lines) {
    if (lines > 0) push({&stretch, stretch.line + lines, Move::stays});
  }

  void flush(std::string& out) {
    for (const auto& [stretch, line, move] : pending_) {
      fmt::format_to(std::back_inserter(out), "# {} \"{}\"{}{}\n", line,
                     tokens_.files()[stretch->file],
                     move == Move::enters    ? " 1"
                     : move == Move::returns ? " 2"
                                             : "",
                     stretch->system);
    }
    pending_.clear();
  }

 private:
  struct Marker {
    const Stretch* stretch;
    uint32_t line;
    Move move;
  };

  void push(const Marker& marker) {
    if (marker.move == Move::stays && !pending_.empty() && pending_.back().move == Move::stays &&
        pending_.back().stretch->file == marker.stretch->file) {
      pending_.pop_back();
    }
    pending_.push_back(marker);
  }

  const Tokens& tokens_;
  std::vector<Marker> pending_;
};

// Only the line ends of `gap`, and as many spaces as follow the last.
void write_blank(std::string& out, std::string_view gap) {
  out.append(count_lines(gap), '\n');
  out.append(gap.size() - (gap.rfind('\n') + 1), ' ');
}

}  // namespace

std::string excerpt_in_place(const Tokens& tokens, const std::vector<bool>& kept) {
  const std::string_view text = tokens.text();
  std::string out;
  Markers markers(tokens);
  for (const Stretch& stretch : tokens.stretches()) {
    if (&stretch != tokens.stretches().data()) markers.add(stretch);
    const Span span = tokens.tokens_of(stretch);
    uint32_t written = stretch.begin;
    for (uint32_t at = span.begin; at < span.end; ++at) {
      if (!kept[at]) continue;
      markers.flush(out);
      const uint32_t first = at;
      while (at + 1 < span.end && kept[at + 1]) ++at;
      write_blank(out, text.substr(written, tokens.offset(first) - written));
      written = tokens.offset(at) + static_cast<uint32_t>(tokens.spelling(at).size());
      out += text.substr(tokens.offset(first), written - tokens.offset(first));
    }
    const uint32_t lines = count_lines(text.substr(written, stretch.end - written));
    if (written == stretch.begin) {
      markers.skip(stretch, lines);
    } else {
      out.append(std::max(lines, 1U), '\n');
    }
  }
  markers.flush(out);
  return out;
}

PackedExcerpt excerpt_packed(const Tokens& tokens, const std::vector<bool>& kept,
                             const std::function<bool(uint32_t)>& listed) {
  const std::string_view text = tokens.text();
  PackedExcerpt out;
  uint32_t line = 1;
  std::optional<std::string_view> system;
  const auto end_line = [&] {
    if (out.text.empty() || out.text.back() == '\n') return;
    out.text += '\n';
    ++line;
  };
  for (const Stretch& stretch : tokens.stretches()) {
    const Span span = tokens.tokens_of(stretch);
    uint32_t source_line = stretch.line;
    uint32_t passed = stretch.begin;
    for (uint32_t at = span.begin; at < span.end; ++at) {
      if (!kept[at]) continue;
      const uint32_t lines = count_lines(text.substr(passed, tokens.offset(at) - passed));
      source_line += lines;
      if (lines > 0 || passed == stretch.begin) {
        end_line();
        // Compilers forgive more in a system header.
        if (system != stretch.system) {
          system = stretch.system;
          out.text += fmt::format("# {} \"{}\"{}\n", ++line, kPackedName, *system);
        }
        if (listed(stretch.file)) {
          out.places += fmt::format("{} {}:{}\n", line, tokens.files()[stretch.file], source_line);
        }
      } else if (passed != tokens.offset(at)) {
        out.text += ' ';
      }
      const std::string_view spelling = tokens.spelling(at);
      out.text += spelling;
      passed = tokens.offset(at) + static_cast<uint32_t>(spelling.size());
      if (tokens[at] != "<literal>"_w) continue;
      line += count_lines(spelling);
      source_line += count_lines(spelling);
    }
  }
  end_line();
  return out;
}

}  // namespace km
