// Whose a symbol is, and how to show it.
#pragma once

#include "compat/claims.hpp"

namespace km {

bool is_python_symbol(std::string_view name);
// The first Python whose stable ABI has it; nothing if it is not stable.
std::optional<Version> python_abi_since(std::string_view name);

// One of the C functions that make up Torch's stable ABI, by its prefix.
bool is_torch_shim(std::string_view name);
// The first Torch that exports it. Nothing if it is older than `oldest_stable_torch`, or unknown.
std::optional<Version> torch_shim_since(std::string_view name);
inline Version oldest_stable_torch() { return {2, 9}; }

// Of C++ in one of Torch's namespaces, as GCC or MSVC mangle it.
bool is_torch_cxx(std::string_view name);
// Of the standard library or the C++ runtime.
bool is_standard_cxx(std::string_view name);

// What a mangled name says of libstdc++'s two kinds of std::string.
StringAbi string_abi_of(std::string_view name);

// The start that all overloads of a mangled function share, or empty.
std::string_view overload_prefix(std::string_view name);

// The names as C++ spells them, cut to a readable length. They may come from a hostile file.
Strings spell(const Strings& names);

// The start that a name of the cxx11 ABI shares with its twin of the older one; empty if it has
// nothing of that ABI.
std::string_view start_before_cxx11(std::string_view name);
// Whether one of `older` is what `name` would be in the older ABI.
bool has_cxx98_twin(const std::string& name, Strings older);

}  // namespace km
