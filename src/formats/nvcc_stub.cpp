#include "formats/nvcc_stub.hpp"

#include "base/error.hpp"
#include "formats/cxx_tokens.hpp"

namespace km {
namespace {

// Without the names that nvcc gives to unnamed namespaces, which no source can write.
std::string spell(const Tokens& tokens, Span span) {
  std::string text;
  for (uint32_t at = span.begin; at < span.end; ++at) {
    if (starts_with_any(tokens.spelling(at), {"_NV_ANON_NAMESPACE", "_GLOBAL__N_"})) {
      ++at;
      continue;
    }
    const bool joined = at > span.begin &&
                        tokens.offset(at - 1) + tokens.spelling(at - 1).size() == tokens.offset(at);
    if (!joined && !text.empty()) text += ' ';
    text += tokens.spelling(at);
  }
  return text;
}

// `__cudaRegisterEntry(handle, ((type)name), symbol, limit)`, from after the handle's comma.
Registered kernel(const Tokens& tokens, uint32_t at) {
  const uint32_t end = tokens.after(at);
  if (tokens[at] != "("_w || tokens[at + 1] != "("_w || tokens[end] != ","_w)
    throw Error("nvcc's stub registers a kernel in a new way");
  const uint32_t name = tokens.after(at + 1);
  return {std::string(tokens.spelling(end + 1)), spell(tokens, {name, end - 1}),
          spell(tokens, {at + 2, name - 1})};
}

// `__cudaRegisterVariable(handle, __shadow_var(symbol, name), ...)`, likewise.
Registered variable(const Tokens& tokens, uint32_t at) {
  if (tokens[at + 1] != "("_w || tokens[at + 3] != ","_w)
    throw Error("nvcc's stub registers a variable in a new way");
  return {std::string(tokens.spelling(at + 2)), spell(tokens, {at + 4, tokens.after(at + 1) - 1})};
}

}  // namespace

NvccStub parse_nvcc_stub(std::string_view text) {
  const Tokens tokens(text);
  NvccStub stub;
  for (uint32_t at = 0; at < tokens.size(); ++at) {
    const std::string_view word = tokens.spelling(at);
    if (tokens[at] == "typedef"_w) {
      const uint32_t begin = at;
      std::string_view name;
      for (; tokens[at] != ";"_w && at < tokens.size(); ++at) {
        if (tokens.spelling(at).starts_with("_Z")) name = tokens.spelling(at);
      }
      stub.typedefs.emplace_back(name, spell(tokens, {begin, at}) + ";");
    } else if (word == "__cudaRegisterEntry") {
      stub.kernels.push_back(kernel(tokens, at + 4));
    } else if (is_one_of(word, {"__cudaRegisterVariable", "__cudaRegisterManagedVariable"})) {
      stub.variables.push_back(variable(tokens, at + 4));
    } else if (word.starts_with("__cudaRegister") && word != "__cudaRegisterBinary") {
      throw Error(fmt::format("nvcc's stub calls {}", word));
    }
  }
  std::ranges::reverse(stub.kernels);
  return stub;
}

}  // namespace km
