// The language of data/workflows. `@KEY@` is a value. A line `#use NAME` is another template, and
// `#put KEY` is a value of whole lines, if there is one. `#if KEY` or `#if !KEY` keeps the lines up
// to its `#end` if the value is not, or is, empty.
//
// GitHub expands `${{` before any shell or YAML quoting applies, so a user's text cannot be made
// safe by escaping. Each such text passes through `inert`, which refuses it instead.
#pragma once

#include <map>

#include "base/text.hpp"

namespace km::workflow {

using Values = std::map<std::string, std::string, std::less<>>;

// Values go in as they are, and are not searched for keys in turn.
std::string render(std::string_view name, const Values& values);

// Those of `more` win.
Values plus(Values more, Values values);
std::string when(bool condition, std::string text = "yes");

// Throws InputError about `what` if the text is not fit for double quotes, or has any of `more`.
const std::string& inert(const std::string& text, std::string_view what,
                         std::string_view more = {});
// For `more`: what a shell reads in double quotes, and what GitHub reads in a path.
constexpr std::string_view kShellSigns = "$`!";
constexpr std::string_view kPatternSigns = "'*?[]!+";

std::string quoted_list(const Strings& items);
std::string plain_list(const Strings& items);

}  // namespace km::workflow
