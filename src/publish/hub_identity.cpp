#include "publish/hub_identity.hpp"

#include "base/process.hpp"
#include "publish/secrets.hpp"
#include "publish/service.hpp"

namespace km {
namespace {

std::string github_identity(const std::string& audience) {
  const std::string url = get_env("ACTIONS_ID_TOKEN_REQUEST_URL");
  const std::string token = token_from({"ACTIONS_ID_TOKEN_REQUEST_TOKEN"});
  const char* hint =
      "give the job `permissions: id-token: write`; outside GitHub, set HF_OIDC_ID_TOKEN";
  if (url.empty() || token.empty())
    throw Error("this job cannot prove to the Hub that it is a Trusted Publisher", hint);
  Service github("GitHub's identity service", url, token, hint);
  const std::string asked = fmt::format("{}{}audience={}", url, has(url, "?") ? '&' : '?',
                                        http::percent_encode(audience));
  std::string identity = github.call(github.request("GET", asked)).find("value").string();
  remember_secret(identity);
  return identity;
}

}  // namespace

std::string trusted_publisher_token(const std::string& endpoint, const std::string& resource) {
  const std::string given = token_from({"HF_OIDC_ID_TOKEN"});
  // One that is given cannot be renewed, and is likely to expire before what it was traded for.
  static std::map<Strings, std::string> traded;
  const Strings key{endpoint, resource, given};
  if (!given.empty() && traded.contains(key)) return traded[key];
  const std::string hint =
      fmt::format("add this job as a Trusted Publisher in the settings of {} on the Hub", resource);
  Service hub("the Hub", endpoint, "", hint);
  http::Request request =
      hub.request("POST", "/oauth/token",
                  Value::table()
                      .set("grant_type", "urn:ietf:params:oauth:grant-type:token-exchange")
                      .set("subject_token_type", "urn:ietf:params:oauth:token-type:id_token")
                      .set("subject_token", given.empty() ? github_identity(endpoint) : given)
                      .set("resource", resource));
  request.retries.repeat_any_method = true;
  const http::Response response = hub.send(request);
  if (!response.ok()) throw Error(hub.complaint(request, response), hint);
  const std::string token = hub.json_of(response).find("access_token").string();
  remember_secret(token);
  return traded[key] = token;
}

}  // namespace km
