// The Hub's read-only API for one kernel repository. Thread-safe; every error is a Failure.
#pragma once

#include <atomic>
#include <chrono>
#include <map>

#include "base/http.hpp"
#include "loader/request.hpp"

namespace km::loader {

struct HubFile {
  std::string path;  // in the repository
  std::string blob;  // git's id or, for a large file, the SHA-256 of its content
  uint64_t size = 0;

  // Its fields are safe to make paths of.
  bool is_sound() const;
  bool matches(const fs::path& file) const;
};

bool is_commit(std::string_view text);

class HubClient {
 public:
  explicit HubClient(const Request& request);

  // The Hub's answer. Throws if it gives none.
  bool trusts_publisher();
  // `detail` follows the message.
  [[noreturn]] static void refuse_publisher(const std::string& repository,
                                            const std::string& detail = {});
  // Commits, by the number of each branch `vN`.
  std::map<uint64_t, std::string> versions();
  std::string commit_of(const std::string& revision);
  // All under build/, but for bytecode.
  std::vector<HubFile> list_builds(const std::string& commit);
  // Passes on its bytes from `offset`. `stop` cancels it.
  void download(const std::string& commit, const HubFile& file, uint64_t offset, const Sink& sink,
                const std::atomic<bool>& stop);

 private:
  using Clock = std::chrono::steady_clock;

  // Waits for as long as the Hub asks, within reason, and holds the other threads back too.
  http::Response send(http::Request request);
  // `what` completes "the Hub has no ...".
  void expect_success(const http::Response& response, const std::string& what) const;
  std::string api_url(const std::string& tail) const;

  const Request& request_;
  std::string endpoint_;
  std::string token_;
  http::Client client_;
  std::atomic<Clock::time_point> not_before_;
};

}  // namespace km::loader
