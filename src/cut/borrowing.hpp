// Lets all device passes but one leave out Torch's operator headers.
//
// ATen has a header for each operator, 4,000 in all, and a few lists that include them. They take
// most of the preprocessor's time, and give the same text for every arch. So each list is rewritten
// with its includes in *runs*, and a *probe* before each run:
//
//   #line 1000000               the probe: what could make the run's text differ between passes
//   #include <optional>           each other header that the run includes, which must add nothing
//   #ifdef scalar_type            each name that the run spells, which must be no macro...
//   0
//   #endif
//   TORCH_API                     ...except this one, which must expand alike
//   #line 2000000               the run
//   #ifndef __KERNMILL_BORROW
//   #include <ATen/ops/abs.h>
//   #endif
//
// One pass, the *lender*, reads the runs. The others skip them, and get the lender's text once the
// preprocessor has answered their probes as it did the lender's.
#pragma once

#include <array>
#include <functional>

#include "base/text.hpp"

namespace km {

// In Torch's include folder.
inline constexpr auto kOperatorLists = std::to_array<const char*>(
    {"ATen/MethodOperators.h", "ATen/Functions.h", "ATen/NativeFunctions.h", "ATen/Operators.h"});
// For the passes that skip the runs.
inline constexpr const char* kBorrowFlag = "-D__KERNMILL_BORROW";

// Gives a header's text by its name in Torch's include folder, or nothing.
using ReadHeader = std::function<std::optional<std::string>(const std::string&)>;

// The text that replaces one of those lists.
std::string rewrite_operator_list(const std::string& name, const ReadHeader& read);

// The tokens that `pass` would have had with Torch's own lists. It may be the lender itself.
// Throws an Error if that is not certain.
std::string with_borrowed_text(std::string_view pass, std::string_view lender);

}  // namespace km
