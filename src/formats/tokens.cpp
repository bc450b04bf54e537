#include "formats/tokens.hpp"

#include "formats/document.hpp"

namespace km {

Environment without_tokens(Environment env, const fs::path& project) {
  std::erase_if(env, [](const auto& variable) {
    const std::string& name = variable.first;
    return starts_with_any(name, {"UV_PUBLISH_", "TWINE_", "ACTIONS_ID_TOKEN_"}) ||
           is_one_of(name, {"GH_TOKEN", "GITHUB_TOKEN", "GH_ENTERPRISE_TOKEN",
                            "GITHUB_ENTERPRISE_TOKEN", "HF_TOKEN", "HUGGING_FACE_HUB_TOKEN",
                            "HF_OIDC_ID_TOKEN", "PYPI_ID_TOKEN", "TESTPYPI_ID_TOKEN",
                            "KERNMILL_SHARED_CACHE_TOKEN", "KERNMILL_REMOTE_HEADERS"});
  });
  if (project.empty() || !is_file(project / "pyproject.toml")) return env;
  const Value publish =
      read_toml(project / "pyproject.toml").find("tool").find("kernmill").find("publish");
  for (const char* destination : {"github", "hub"})
    env.erase(publish.find(destination).find("token-env").string_or(""));
  return env;
}

}  // namespace km
