// A JSON API with a token, paging and rate limits.
#pragma once

#include "base/http.hpp"
#include "formats/document.hpp"

namespace km {

// A write that may or may not have taken effect.
class Unsure : public Error {
 public:
  Unsure(const std::string& message, std::optional<double> asked_wait)
      : Error(message, "run the same command again: it goes on where it stopped"),
        wait(asked_wait) {}
  std::optional<double> wait;
};

// A status other than 2xx.
class Refused : public Error {
 public:
  Refused(int code, const std::string& message, std::string hint)
      : Error(message, std::move(hint)), status(code) {}
  int status;
};

// Calls `step` again after an Unsure, a few times. Since nothing is ever sent blindly twice, `step`
// must look at what the server has before it writes.
void reconcile(const std::function<void()>& step);

class Service {
 public:
  // `access_hint` is the way out of a 401, 403 or 404.
  Service(std::string name, std::string base, std::string token, std::string access_hint);

  const std::string& base() const { return base_; }
  const std::string& token() const { return token_; }
  void set_token(std::string token) { token_ = std::move(token); }
  const std::string& access_hint() const { return access_hint_; }

  // `where` is a path, or a whole URL, which gets the token only if it is on the API's own host.
  http::Request request(const std::string& method, const std::string& where,
                        const Value& json = {}) const;
  // Any status but those that leave a write in doubt, which throw Unsure. With a `label`, a
  // terminal shows the progress.
  http::Response send(http::Request request, const std::string& label = {});
  // Throws Refused unless the status is 2xx.
  http::Response expect(const http::Request& request, const std::string& label = {});
  // The same, but `status` passes too. Returns whether it was 2xx.
  bool expect_or(int status, const http::Request& request);
  Value call(const http::Request& request);
  // Absent after a 404.
  Value find(const std::string& path);
  // The items of every page.
  std::vector<Value> list(const std::string& path);

  Value json_of(const http::Response& response) const;
  // What the server said, fit to print.
  std::string complaint(const http::Request& request, const http::Response& response) const;
  [[noreturn]] void refused(const http::Request& request, const http::Response& response) const;

  http::Headers headers;  // of every request
  // The seconds to wait, where the service has a way of its own to ask for that.
  std::function<std::optional<double>(const http::Response&, std::string_view method,
                                      unsigned attempt)>
      rate_limit = [](auto&&...) { return std::nullopt; };

 private:
  std::string name_;
  std::string base_;
  std::string token_;
  std::string access_hint_;
  http::Client client_;
};

std::string without_final_slash(std::string url);

}  // namespace km
