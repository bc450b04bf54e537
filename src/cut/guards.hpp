// Has the compilers check the two things that dropped code could decide, by what it instantiates.
//
// A kernel template's instances come from host code. The host compiler sees all of that code, so
// it knows each instance that the device passes must have.
//
// A compiler spells a type's name as it first met it, `long` or `signed long`, and the first use
// may have been dropped. Only a function's own name, as in __PRETTY_FUNCTION__, shows that to a
// program. So cut text may not use such a name.
#pragma once

#include "cut/cxx_excerpt.hpp"
#include "cut/unit_text.hpp"

namespace km {

// The cut text, in which code that uses its own name does not compile. Since most assertions are
// host code, theirs are left to `require_no_type_names`.
std::string excerpt_with_guarded_names(const UnitText& text, std::vector<bool> kept,
                                       StandIns stand_ins);

// Changes cudafe++'s output so that it does not compile if it uses a kernel that its stub lacks.
// If it does compile, the change was to templates that were never instantiated.
std::string guard_kernel_instances(std::string_view host_text);

// These two throw an Error that says what is wrong.
void require_no_type_names(std::string_view ptx);
// The stub that the host compiler sees is the lead arch's, so that must speak for the others.
void require_kernels_of(std::string_view lead_ptx, std::string_view ptx);

}  // namespace km
