// What is asked of a compiled slice, on every build. Each throws an Error that says what is wrong.
#pragma once

#include "formats/nvcc_stub.hpp"

namespace km {

// The lead arch's slice must give the PTX of its full pass, line for line but for comments.
void require_same_ptx(std::string_view full, std::string_view sliced);

// Another arch's must define all that the host registers, and call nothing that was cut.
void require_complete_ptx(std::string_view ptx, const NvccStub& stub);
// The list puts instantiations where they are in the lead, so nothing else may come between them.
void require_same_order(std::string_view ptx, std::string_view lead_ptx, const NvccStub& stub);

// A slice's compiler log, with the places of the source. `places` is as in PackedExcerpt.
std::string with_source_places(std::string_view log, std::string_view places);

// The warnings about the project's code that only `log` has. The lead's full pass shows the rest.
std::string further_warnings(std::string_view log, std::string_view lead_log);

}  // namespace km
