// The part of Jinja that kernel cards use: `{{ name }}`, `{{ name[0] }}`, `if`, `elif`, `else`,
// `not`, `for` and comments. The newline after a block tag is dropped.
#pragma once

#include "formats/document.hpp"

namespace km {

// `variables` is a table. Throws InputError, naming `file` and the line.
std::string render_template(std::string_view text, const Value& variables, const std::string& file);

}  // namespace km
