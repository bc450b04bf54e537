// Every destination goes through the same stages, and none sends until all have planned.
#pragma once

#include "project/publish_settings.hpp"
#include "publish/shipment.hpp"

namespace km {

struct Change {
  std::string action;  // create, upload, replace, keep, delete, update or publish
  std::string name;
  std::optional<uint64_t> size;
};

// An entry of `[tool.uv.sources]`, ready to paste.
struct UvPin {
  Strings variants;
  std::string toml;
};

// A release, a root of an index, or a branch.
struct Place {
  std::string name;
  std::string url;
  std::vector<Change> changes;
  std::vector<UvPin> pins;
  Value facts = Value::table();  // further keys of the JSON
};

// Each stage throws an Error for what would stop the release.
class Destination {
 public:
  virtual ~Destination() = default;

  // From the settings and the files alone. Works before they are built, too.
  virtual void check() = 0;
  // Finds the token and tries it, changing nothing.
  virtual void sign_in() = 0;
  // Finds out what only a write can, so that a build is not in vain. It publishes nothing.
  virtual void ask_permission() {}
  // Compares with what is published, or with nothing if it is not `online`, and fills `places`.
  virtual void plan(bool online) = 0;
  // Sends what nobody sees yet. All destinations do so before any sends the rest.
  virtual void stage() {}
  virtual void send() = 0;

  std::vector<Place> places;
};

// If there are `names`, which `place` has with other bytes.
void refuse_to_replace(const std::string& place, const Strings& names);

}  // namespace km
