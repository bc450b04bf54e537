#include "cut/cxx_excerpt.hpp"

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
      out += fmt::format("# {} \"{}\"{}{}\n", line, tokens_.files()[stretch->file],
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

// Only the line ends of `gap`, and as many spaces as follow the last. A stand-in has already taken
// `overhang` of its columns.
void write_blank(std::string& out, std::string_view gap, size_t overhang) {
  const uint32_t lines = count_lines(gap);
  const size_t spaces = gap.size() - (gap.rfind('\n') + 1);
  out.append(lines, '\n');
  out.append(lines > 0 || spaces < overhang ? spaces : spaces - overhang, ' ');
}

}  // namespace

std::string excerpt(const Tokens& tokens, const std::vector<bool>& kept,
                    const StandIns& stand_ins) {
  const std::string_view text = tokens.text();
  std::string out;
  Markers markers(tokens);
  auto stand_in = stand_ins.begin();
  for (const Stretch& stretch : tokens.stretches()) {
    if (&stretch != tokens.stretches().data()) markers.add(stretch);
    const Span span = tokens.tokens_of(stretch);
    uint32_t written = stretch.begin;
    size_t overhang = 0;
    for (uint32_t at = span.begin; at < span.end; ++at) {
      const bool replaced = stand_in != stand_ins.end() && stand_in->first == at;
      if (!kept[at] && !replaced) continue;
      markers.flush(out);
      const uint32_t first = at;
      while (!replaced && at + 1 < span.end && kept[at + 1]) ++at;
      write_blank(out, text.substr(written, tokens.offset(first) - written), overhang);
      overhang = replaced ? stand_in->second.size() -
                                std::min(stand_in->second.size(), tokens.spelling(at).size())
                          : 0;
      written = tokens.offset(at) + static_cast<uint32_t>(tokens.spelling(at).size());
      out += replaced ? stand_in++->second
                      : text.substr(tokens.offset(first), written - tokens.offset(first));
    }
    const uint32_t lines = count_lines(text.substr(written, stretch.end - written));
    if (written == stretch.begin) {
      markers.skip(stretch, lines);
    } else {
      out += '\n';
      if (lines > 1)
        markers.skip(stretch, count_lines(text.substr(stretch.begin, stretch.end - stretch.begin)));
    }
  }
  markers.flush(out);
  return out;
}

}  // namespace km
