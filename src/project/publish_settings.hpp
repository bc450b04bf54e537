// `[tool.kernmill.publish]`. An empty string stands for the default.
#pragma once

#include "formats/document.hpp"

namespace km {

struct GitHubSettings {
  std::string repository;
  std::string token_env;
  std::string api_url;
  std::string tag;  // templates
  std::string title;
  std::string notes;
  std::optional<bool> draft;
  std::optional<bool> prerelease;
  Strings variants;
  bool sdist = true;
};

struct IndexSettings {
  fs::path dir;  // as written
  std::string root = "{variant}";
  std::string url;
  bool links_to_github = false;
  Strings variants;
  bool sdist = false;
};

struct PyPISettings {
  Strings variants;  // `variant`; no two for one platform
  std::string tool;
  std::string upload_url;
  std::string index_url;
  std::optional<uint64_t> max_size;
  bool sdist = true;
  bool pypi_rules = true;
  bool check_token = true;
};

struct HubSettings {
  std::string repo_id;
  std::string branch;
  std::string endpoint;
  std::string token_env;
  bool is_private = false;
  bool create_pr = false;
  bool trusted_publisher = false;
};

struct PublishSettings {
  Strings to;  // the table's own list, or else each destination that has a table
  GitHubSettings github;
  IndexSettings index;
  PyPISettings pypi;
  HubSettings hub;
};

const Strings& publish_destinations();

// Throws InputError.
PublishSettings parse_publish_settings(const Value& table);

bool wants_sdist(const PublishSettings& settings);

// "owner/name", as GitHub and the Hub allow it.
bool is_repository_name(std::string_view text);

}  // namespace km
