// One request and its response through libcurl, with no retry and no redirect. Private to http.cpp.
#pragma once

#include "base/files.hpp"
#include "base/http.hpp"
#include "base/process.hpp"

namespace km::http {

// Which certificates HTTPS trusts. A libcurl that is linked in knows no distribution's paths.
// Either may be empty, which leaves libcurl's own default.
struct Trust {
  std::string bundle;
  std::string folder;
};

// What the environment names, else the bundle of the system under `root`.
Trust find_trust(const Environment& env, const fs::path& root = "/");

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
