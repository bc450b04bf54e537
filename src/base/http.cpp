#include "base/http.hpp"

#include <curl/curl.h>

#include <exception>
#include <memory>

#include "base/error.hpp"
#include "base/process.hpp"

namespace km {
namespace {

struct Transfer {
  AtomicFile file;
  std::exception_ptr failure;
};

size_t on_data(char* data, size_t /*size*/, size_t count, void* context) {
  auto& transfer = *static_cast<Transfer*>(context);
  try {
    transfer.file.write({data, count});
    return count;
  } catch (const Error&) {
    transfer.failure = std::current_exception();
    return 0;
  }
}

int on_progress(void*, curl_off_t, curl_off_t, curl_off_t, curl_off_t) { return interrupted(); }

}  // namespace

void download(const std::string& url, const fs::path& path) {
  const std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> handle(curl_easy_init(),
                                                                   curl_easy_cleanup);
  Transfer transfer{AtomicFile(path)};
  CURL* curl = handle.get();
  curl_easy_setopt(curl, CURLOPT_URL, url.c_str());
  curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 1L);
  curl_easy_setopt(curl, CURLOPT_MAXREDIRS, 10L);
  curl_easy_setopt(curl, CURLOPT_FAILONERROR, 1L);
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, 30L);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, 60L);
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_data);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &transfer);
  curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, on_progress);
  curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
  const CURLcode status = curl_easy_perform(curl);
  throw_if_interrupted();
  if (transfer.failure) std::rethrow_exception(transfer.failure);
  if (status != CURLE_OK) {
    throw Error(
        fmt::format("cannot download {}: {}", hide_secrets(url), curl_easy_strerror(status)));
  }
  transfer.file.commit();
}

}  // namespace km
