#include "engine/remote_place.hpp"

#include "base/console.hpp"

namespace km {
namespace {

constexpr const char* kPlaceForms = "name a folder, https://HOST/PATH or s3://BUCKET/PREFIX";

// The first of them that is set. A secret pasted into CI often ends in a newline.
std::string variable(const Environment& env, std::initializer_list<const char*> names) {
  for (const char* name : names) {
    const auto found = env.find(name);
    const std::string value(found == env.end() ? "" : trim(found->second));
    if (has_any(value, {"\r", "\n"})) {
      throw InputError(fmt::format("{} holds several lines", name), "set it to one");
    }
    if (!value.empty()) return value;
  }
  return {};
}

// Nothing if the file has no such section.
std::optional<Environment> ini_section(const fs::path& file, const std::string& name) {
  const std::string text = read_text_if_any(file);
  std::optional<Environment> values;
  bool inside = false;
  for (std::string_view line : lines(text)) {
    line = trim(line);
    if (line.starts_with('[')) {
      inside = trim(line.substr(1, line.find(']') - 1)) == name;
      if (inside && !values) values.emplace();
    } else if (const size_t equals = line.find('='); inside && equals != std::string_view::npos) {
      (*values)[lower(trim(line.substr(0, equals)))] = trim(line.substr(equals + 1));
    }
  }
  return values;
}

Environment aws_profile(const Environment& env) {
  const auto file = [&](const char* named_by, const char* leaf) {
    const std::string named = variable(env, {named_by});
    return named.empty() ? fs::path(variable(env, {"HOME"}) + "/.aws") / leaf : fs::path(named);
  };
  const std::string named = variable(env, {"AWS_PROFILE"});
  const std::string name = named.empty() ? "default" : named;
  const fs::path credentials = file("AWS_SHARED_CREDENTIALS_FILE", "credentials");
  const auto keys = ini_section(credentials, name);
  auto config =
      ini_section(file("AWS_CONFIG_FILE", "config"), name == "default" ? name : "profile " + name);
  if (!named.empty() && !keys && !config) {
    throw InputError(fmt::format("{} has no profile `{}`", credentials.string(), name),
                     "correct AWS_PROFILE, or unset it");
  }
  Environment profile = keys.value_or(Environment{});
  if (config) profile.merge(*config);
  return profile;
}

// None for a bucket that anyone may read.
http::Credentials s3_credentials(const Environment& env, Environment profile,
                                 const std::string& region) {
  http::Credentials keys{.user = variable(env, {"AWS_ACCESS_KEY_ID"}),
                         .password = variable(env, {"AWS_SECRET_ACCESS_KEY"}),
                         .aws_region = region};
  std::string token = variable(env, {"AWS_SESSION_TOKEN"});
  if (keys.user.empty() && keys.password.empty()) {
    keys.user = profile["aws_access_key_id"];
    keys.password = profile["aws_secret_access_key"];
    token = profile["aws_session_token"];
  }
  if (keys.user.empty() != keys.password.empty()) {
    throw InputError("the S3 credentials lack the key's id or its secret",
                     "set both AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY");
  }
  if (keys.user.empty()) {
    for (const char* key : {"sso_session", "sso_start_url", "role_arn", "credential_process"}) {
      if (!profile.contains(key)) continue;
      console::warning(fmt::format(
          "the AWS profile has `{}` and no keys, so the shared cache is used without signing in; "
          "first run: eval \"$(aws configure export-credentials --format env)\"",
          key));
      break;
    }
    return {};
  }
  if (!token.empty()) keys.headers.emplace_back("x-amz-security-token", token);
  return keys;
}

HttpPlace web_place(const std::string& url) {
  const size_t start = url.find("://") + 3;
  const size_t at = url.substr(0, url.find('/', start)).rfind('@');
  HttpPlace place{.url = url};
  if (at != std::string::npos) {
    const std::string login = url.substr(start, at - start);
    const size_t colon = std::min(login.find(':'), login.size());
    place.credentials.user = http::percent_decode(login.substr(0, colon));
    place.credentials.password =
        http::percent_decode(login.substr(std::min(colon + 1, login.size())));
    place.url.erase(start, at + 1 - start);
  }
  // The URL is not shown: a password with a slash in it would be.
  if (has_any(place.url, {"?", "#", "@"}) ||
      http::origin(place.url = http::percent_encode(place.url, ":/%[]+,;=")).empty()) {
    throw InputError("the shared cache's URL is malformed, or has a query",
                     "write it like https://HOST/PATH; in a password, write / as %2F and @ as %40");
  }
  if (!place.url.ends_with('/')) place.url += '/';
  place.title = place.url.substr(0, place.url.size() - 1);
  return place;
}

HttpPlace s3_place(const std::string& location, const Environment& env) {
  Strings path = split(location.substr(location.find("://") + 3), "/");
  if (path.empty() || http::percent_encode(path[0]) != path[0]) {
    throw InputError("the shared cache names no bucket",
                     "write s3://BUCKET/PREFIX, and name a server in AWS_ENDPOINT_URL");
  }
  Environment profile = aws_profile(env);
  const auto setting = [&](std::initializer_list<const char*> names, const char* key) {
    const std::string value = variable(env, names);
    return value.empty() ? profile[key] : value;
  };
  std::string region = setting({"AWS_REGION", "AWS_DEFAULT_REGION"}, "region");
  if (region.empty()) region = "us-east-1";
  if (!std::ranges::all_of(replace_all(region, "-", ""), is_word_char)) {
    throw InputError(fmt::format("\"{}\" is not a region", region), "correct AWS_REGION");
  }
  HttpPlace place{.title = "s3://" + join(path, "/"),
                  .s3 = true,
                  .credentials = s3_credentials(env, profile, region)};
  const std::string endpoint = setting({"AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"}, "endpoint_url");
  if (!endpoint.empty()) {
    if (http::origin(endpoint).empty()) {
      throw InputError("the S3 endpoint is not a URL", "write AWS_ENDPOINT_URL like https://HOST");
    }
    place.url = web_place(endpoint).url;
  } else if (has(path[0], ".")) {
    // Amazon's certificate does not cover a host name with more dots.
    place.url = fmt::format("https://s3.{}.amazonaws.com/", region);
  } else {
    place.url = fmt::format("https://{}.s3.{}.amazonaws.com/", path[0], region);
    path.erase(path.begin());
  }
  for (const std::string& part : path) place.url += http::percent_encode(part) + "/";
  return place;
}

// S3's signature does not give the key away, but a session token travels as it is.
void require_secrets_stay_private(const HttpPlace& place) {
  const http::Credentials& given = place.credentials;
  const bool sent = place.s3
                        ? !given.headers.empty()
                        : !given.user.empty() || !given.password.empty() || !given.bearer.empty();
  if (!sent || http::is_loopback(place.url) || http::origin(place.url).starts_with("https:"))
    return;
  throw InputError(
      fmt::format("the shared cache's credentials would go to {} unencrypted",
                  http::host(place.url)),
      "use https://, reach the server through a tunnel on localhost, or give no credentials");
}

unsigned timeout_setting(const Environment& env) {
  const std::string text = variable(env, {"KERNMILL_SHARED_CACHE_TIMEOUT"});
  const uint64_t seconds = text.empty() ? HttpPlace().timeout : parse_number(text).value_or(0);
  if (seconds == 0) {
    throw InputError(fmt::format("KERNMILL_SHARED_CACHE_TIMEOUT cannot be \"{}\"", text),
                     "set a number of seconds above 0, or unset it");
  }
  return std::min<uint64_t>(seconds, 3600);
}

}  // namespace

HttpPlace http_place(const std::string& location, const Environment& env) {
  const std::string scheme = lower(location.substr(0, location.find("://")));
  if (!is_one_of(scheme, {"http", "https", "s3"})) {
    throw InputError(fmt::format("the shared cache cannot be at {}://", scheme), kPlaceForms);
  }
  HttpPlace place = scheme == "s3" ? s3_place(location, env) : web_place(location);
  if (!place.s3 && place.credentials.user.empty()) {
    place.credentials.bearer = variable(env, {"KERNMILL_SHARED_CACHE_TOKEN"});
  }
  require_secrets_stay_private(place);
  place.timeout = timeout_setting(env);
  return place;
}

std::unique_ptr<Remote> open_remote(const std::string& location, bool read_only) {
  const bool file_url = location.starts_with("file:///");
  if (has(location, "://") && !file_url) {
    return open_http_remote(http_place(location, current_environment()));
  }
  const fs::path dir = file_url ? http::percent_decode(location.substr(7)) : location;
  return open_folder_remote(fs::absolute(dir), read_only, timeout_setting(current_environment()));
}

}  // namespace km
