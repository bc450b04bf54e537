#include "publish/uploader.hpp"

#include "base/error.hpp"
#include "base/process.hpp"
#include "base/url.hpp"
#include "publish/secrets.hpp"
#include "publish/servers.hpp"

namespace km {
namespace {

bool is_any_set(const Strings& variables) {
  return std::ranges::any_of(variables,
                             [](const auto& name) { return !get_env(name.c_str()).empty(); });
}

// In a workflow the tools print a token that they have minted, for the runner to hide.
std::string without_secrets(const std::string& output) {
  constexpr std::string_view kMask = "::add-mask::";
  Strings kept;
  for (const std::string_view line : lines(output)) {
    if (line.starts_with(kMask)) {
      remember_secret(trim(line.substr(kMask.size())));
    } else if (!trim(line).empty()) {
      kept.push_back(fmt::format("  {}", trim(line)));
    }
  }
  return scrub(join(kept, "\n"));
}

}  // namespace

Uploader::Uploader(const PyPISettings& settings, fs::path root)
    : settings_(settings), root_(std::move(root)), url_(settings.upload_url) {
  // Either tool's variable counts, lest the other tool send to PyPI what was meant for elsewhere.
  Strings variables{"UV_PUBLISH_URL", "TWINE_REPOSITORY_URL"};
  if (settings.tool == "twine") std::swap(variables[0], variables[1]);
  for (const std::string& name : variables) {
    if (url_.empty()) url_ = get_env(name.c_str());
  }
  if (url_.empty()) {
    if (!is_one_of(get_env("TWINE_REPOSITORY"), {"", "pypi"})) named_by_ = "twine";
    if (is_any_set({"UV_PUBLISH_INDEX"}) && (named_by_.empty() || settings.tool != "twine")) {
      named_by_ = "uv";
    }
    if (named_by_.empty()) url_ = uv_publish_url(root_);
  }
  for (const char* name :
       {"UV_PUBLISH_TOKEN", "UV_PUBLISH_PASSWORD", "TWINE_PASSWORD",
        "ACTIONS_ID_TOKEN_REQUEST_TOKEN", "PYPI_ID_TOKEN", "TESTPYPI_ID_TOKEN"}) {
    token_from({name});
  }
}

bool Uploader::has_credentials(const std::string& tool) const {
  if (tool == "uv") {
    return is_any_set({"UV_PUBLISH_TOKEN", "UV_PUBLISH_PASSWORD", "UV_KEYRING_PROVIDER"}) ||
           hide_secrets(url_).find("***@") != std::string::npos;
  }
  return is_any_set({"TWINE_PASSWORD"}) || is_file(fs::path(get_env("HOME")) / ".pypirc");
}

void Uploader::sign_in() {
  if (!settings_.tool.empty() && !named_by_.empty() && settings_.tool != named_by_) {
    throw InputError(
        fmt::format("the index is named for {}, but `tool` is {}", named_by_, settings_.tool),
        "set `upload-url` in [tool.kernmill.publish.pypi]");
  }
  const std::string wanted = settings_.tool.empty() ? named_by_ : settings_.tool;
  Strings tools = wanted.empty() ? Strings{"uv", "twine"} : Strings{wanted};
  const std::string choice = join(tools, " or ");
  std::erase_if(tools, [](const std::string& tool) { return find_program(tool).empty(); });
  if (tools.empty()) {
    throw Error(fmt::format("uploads to PyPI need {}, which is not on PATH", choice),
                fmt::format("run `pip install {}`", wanted.empty() ? "uv" : wanted));
  }
  const auto ready = std::ranges::find_if(tools, [&](const auto& t) { return has_credentials(t); });
  tool_ = ready == tools.end() ? tools[0] : *ready;
  const bool trusted = is_any_set({"ACTIONS_ID_TOKEN_REQUEST_TOKEN", "PYPI_ID_TOKEN",
                                   "TESTPYPI_ID_TOKEN", "BUILDKITE", "CIRCLECI"});
  if (ready == tools.end() && !trusted && settings_.check_token) {
    throw Error("there is no token for PyPI",
                fmt::format("set {}, or give the job `id-token: write` for Trusted Publishing; if "
                            "{} has its credentials elsewhere, set `check-token = false`",
                            tool_ == "uv" ? "UV_PUBLISH_TOKEN" : "TWINE_PASSWORD", tool_));
  }
}

std::optional<std::string> Uploader::upload(const fs::path& file) const {
  const bool uv = tool_ == "uv";
  Command command{.argv = uv ? Strings{"uv", "publish", "--no-progress"}
                             : Strings{"twine", "--no-color", "upload", "--non-interactive",
                                       "--disable-progress-bar"},
                  .env = current_environment(),
                  .cwd = root_};
  // Both take their arguments for patterns.
  std::string pattern;
  for (const char c : fs::absolute(file).string()) {
    pattern += has("[*?", {&c, 1}) ? fmt::format("[{}]", c) : std::string(1, c);
  }
  command.argv.push_back(pattern);
  Environment& env = *command.env;
  env["NO_COLOR"] = "1";
  // twine would wrap a token over two lines, where it could not be masked.
  env["COLUMNS"] = "10000";
  if (!url_.empty()) {
    env.erase("UV_PUBLISH_INDEX");
    env[uv ? "UV_PUBLISH_URL" : "TWINE_REPOSITORY_URL"] = url_;
  }
  if (uv) env["UV_NO_WRAP"] = "1";
  const Exit exit = run(command);
  if (exit.ok()) return std::nullopt;
  return without_secrets(exit.output);
}

}  // namespace km
