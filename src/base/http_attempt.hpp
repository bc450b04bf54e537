// One request and its response through libcurl, with no retry and no redirect. Private to http.cpp.
#pragma once

#include "base/http.hpp"

namespace km::http {

// How much of the body has gone to `on_data`, over all attempts.
struct Delivery {
  uint64_t offset = 0;
  std::string etag;
};

struct Hop {
  std::string url;
  bool with_credentials = true;
  bool as_get = false;  // after a 303
};

struct Outcome {
  Response response;
  std::string failure;  // empty if the response is whole
  bool may_pass = false;
  bool never_sent = false;
};

// Holds the connections.
std::shared_ptr<void> new_handle();
bool may_repeat(const Request& request);
Outcome attempt(void* handle, const Request& request, const Hop& hop, Delivery& delivery);

}  // namespace km::http
