#include "cut/slice_gate.hpp"

#include "base/error.hpp"

namespace km {
namespace {

// Each pass saves the reading of the tokens that a slice lacks. Against that, the lead's slice is
// preprocessed, cut and compiled only to be checked. Its cost is counted in such tokens.
constexpr size_t kPerKeptToken = 3;
constexpr size_t kPerPtxByte = 2;

// So much code of its own foretells much PTX, and the other archs need not wait to see that.
constexpr size_t kManyTokens = 15000;
constexpr size_t kManyPasses = 3;

constexpr const char* kTooLarge =
    "its own code outweighs its headers, and there are too few archs to gain";

}  // namespace

size_t ptx_allowance(std::string_view preprocessed, const HeaderRoots& roots, size_t passes) {
  const Tokens tokens(preprocessed);
  const std::vector<Origin> origins = file_origins(tokens, roots);
  std::map<Origin, size_t> count;
  for (const Stretch& stretch : tokens.stretches()) {
    const Span span = tokens.tokens_of(stretch);
    count[origins[stretch.file]] += span.end - span.begin;
  }
  if (passes < kManyPasses && count[Origin::project] > kManyTokens) throw Error(kTooLarge);
  const size_t saved = passes * (count[Origin::system] + count[Origin::framework]);
  const size_t spent = kPerKeptToken * (count[Origin::toolkit] + count[Origin::project]);
  if (saved <= spent)
    throw Error("a slice would keep much of its headers, and there are too few archs to gain");
  return (saved - spent) / kPerPtxByte;
}

void require_within(size_t allowance, size_t ptx_bytes) {
  if (ptx_bytes > allowance) throw Error(kTooLarge);
}

}  // namespace km
