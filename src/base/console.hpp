// Everything that goes to stderr. A terminal keeps a few live status lines below the messages;
// a log gets the messages alone. Thread-safe.
#pragma once

#include "base/text.hpp"

namespace km::console {

bool is_terminal();
void print(std::string_view text);
void warning(std::string_view message);
void error(std::string_view message, std::string_view hint = {});
// Replaces the status lines; none clears them.
void status(const Strings& rows);

}  // namespace km::console
