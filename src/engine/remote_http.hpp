// Shared caches behind HTTP: a WebDAV server, or a bucket of S3.
#pragma once

#include "base/http.hpp"
#include "engine/remote.hpp"

namespace km {

struct HttpPlace {
  std::string url;    // of the folder, with a final slash and no password
  std::string title;  // for messages
  bool s3 = false;
  http::Credentials credentials;
  unsigned timeout = 10;  // seconds without progress
};

std::unique_ptr<Remote> open_http_remote(HttpPlace place);

}  // namespace km
