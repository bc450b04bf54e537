#include "publish/service.hpp"

#include <cmath>

#include "base/console.hpp"
#include "base/utf8.hpp"
#include "publish/secrets.hpp"

namespace km {
namespace {

constexpr unsigned kServiceAttempts = 5;

void announce_wait(std::string_view cause, double seconds) {
  console::print(fmt::format("{}; trying again in {:.1f} s", scrub(cause), seconds));
}

std::string server_message(const std::string& body) {
  try {
    const Value reply = parse_json(body, "the reply");
    std::string message = reply.find("message").string_or(reply.find("error").string_or(""));
    for (const Value& error : reply.find("errors").items()) {
      message += fmt::format(
          " ({})", trim(error.find("field").string_or("") + " " +
                        error.find("message").string_or(error.find("code").string_or(""))));
    }
    return message.empty() ? body : message;
  } catch (const Error&) {
    return body;
  }
}

}  // namespace

void reconcile(const std::function<void()>& step) {
  for (unsigned attempt = 1;; ++attempt) {
    try {
      return step();
    } catch (const Unsure& doubt) {
      if (attempt == kServiceAttempts) throw;
      const double seconds = std::min(doubt.wait.value_or(0.1 * std::pow(4, attempt - 1)), 300.0);
      announce_wait(doubt.what(), seconds);
      http::pause(seconds);
    }
  }
}

Service::Service(std::string name, std::string base, std::string token, std::string access_hint)
    : name_(std::move(name)),
      base_(without_final_slash(std::move(base))),
      token_(std::move(token)),
      access_hint_(std::move(access_hint)) {
  if (http::origin(base_).empty()) {
    throw InputError(fmt::format("the address of {} cannot be \"{}\"", name_, scrub(base_)),
                     "start it with https://");
  }
}

http::Request Service::request(const std::string& method, const std::string& where,
                               const Value& json) const {
  http::Request request{.method = method,
                        .url = where.starts_with('/') ? base_ + where : where,
                        .headers = headers,
                        // A server may think for minutes after the last byte of a large upload.
                        .stall_seconds = method == "GET" ? 60U : 600U,
                        .retries = {.attempts = kServiceAttempts, .max_wait = 3700}};
  request.retries.asked_wait = [this, method](const http::Response& response, unsigned attempt) {
    return rate_limit(response, method, attempt);
  };
  request.retries.on_wait = [name = name_](std::string_view cause, double seconds) {
    announce_wait(fmt::format("{}: {}", name, cause), seconds);
  };
  if (http::origin(request.url) == http::origin(base_)) request.credentials.bearer = token_;
  if (json) {
    request.body = to_json(json);
    request.headers.emplace_back("Content-Type", "application/json");
  }
  return request;
}

http::Response Service::send(http::Request request, const std::string& label) {
  if (!label.empty()) {
    request.on_progress = [&](uint64_t sent, uint64_t received) {
      console::status({fmt::format("{:>10}  {}", format_size(std::max(sent, received)), label)});
      return true;
    };
  }
  const bool in_doubt =
      is_one_of(request.method, {"POST", "PATCH"}) && !request.retries.repeat_any_method;
  try {
    http::Response response = client_.send(request);
    console::status({});
    if (in_doubt && response.status >= 500) {
      throw Unsure(complaint(request, response), response.retry_after());
    }
    return response;
  } catch (const http::Failure& failure) {
    console::status({});
    const std::string message = fmt::format("{}: {}", name_, scrub(failure.what()));
    if (in_doubt) throw Unsure(message, std::nullopt);
    throw Error(message, "check the network, then run the same command again");
  }
}

http::Response Service::expect(const http::Request& request, const std::string& label) {
  http::Response response = send(request, label);
  if (!response.ok()) refused(request, response);
  return response;
}

bool Service::expect_or(int status, const http::Request& request) {
  const http::Response response = send(request);
  if (!response.ok() && response.status != status) refused(request, response);
  return response.ok();
}

Value Service::call(const http::Request& request) { return json_of(expect(request)); }

Value Service::find(const std::string& path) {
  const http::Request get = request("GET", path);
  const http::Response response = send(get);
  if (response.status == 404) return {};
  if (!response.ok()) refused(get, response);
  return json_of(response);
}

std::vector<Value> Service::list(const std::string& path) {
  std::vector<Value> items;
  Strings seen;
  for (std::string page = path; !page.empty();) {
    if (contains(seen, page)) throw Error(fmt::format("{} lists its pages in a circle", name_));
    seen.push_back(page);
    const http::Response response = expect(request("GET", page));
    append(items, json_of(response).items());
    page = response.next_page();
  }
  return items;
}

Value Service::json_of(const http::Response& response) const {
  return parse_json(response.body,
                    fmt::format("the reply of {} at {}", name_, scrub(response.url)));
}

std::string Service::complaint(const http::Request& request, const http::Response& response) const {
  const std::string said = printable(trim(scrub(server_message(response.body))));
  return fmt::format("{} answered {} to {} {}{}", name_, response.status, request.method,
                     scrub(request.url), said.empty() ? "" : "\n  " + said);
}

void Service::refused(const http::Request& request, const http::Response& response) const {
  const bool passing =
      response.status >= 500 || response.status == 429 || rate_limit(response, request.method, 1);
  throw Refused(response.status, complaint(request, response),
                passing ? "run the same command later: it goes on where it stopped"
                : contains(std::vector{401, 403, 404}, response.status) ? access_hint_
                                                                        : "");
}

std::string without_final_slash(std::string url) {
  while (url.ends_with('/')) url.pop_back();
  return url;
}

}  // namespace km
