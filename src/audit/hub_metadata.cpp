#include "audit/hub_metadata.hpp"

#include "audit/checks.hpp"
#include "base/embedded.hpp"
#include "formats/document.hpp"
#include "formats/variant.hpp"
#include "hub/metadata.hpp"

namespace km {
namespace {

void check_depends(const Value& depends, const std::string& backend) {
  const Value known =
      parse_toml(embedded("build-toml.toml"), "build-toml.toml").find("python-depends");
  Strings allowed = known.find("general").strings();
  append(allowed, known.find(backend).strings());
  depends.choices(allowed);
}

void read_backend(const Value& backend, const Claims& claims, HubMetadata& metadata) {
  const Value type = backend.require("type", "\"cuda\"");
  const std::string& named = claims.backend;
  if (type.choice(known_backends()) != named && contains(known_backends(), named))
    type.fail(fmt::format("is {}, but the variant is named for {}", type.string(), named), "");
  if (type.string() == "cuda" && !backend.find("archs").items().empty())
    metadata.archs = backend.find("archs").archs();
}

void read_digests(const Value& digest, HubMetadata& metadata) {
  Digests digests = read_digest_table(digest);
  metadata.algorithm = digests.algorithm;
  metadata.digests = std::move(digests.files);
}

}  // namespace

HubMetadata read_hub_metadata(const fs::path& file, const Claims& claims, Findings& findings) {
  HubMetadata metadata;
  Strings faults;
  const auto attempt = [&](const std::function<void()>& read) {
    try {
      read();
    } catch (const Error& error) {
      faults.emplace_back(error.what());
    }
  };
  Value document;
  attempt([&] {
    if (!is_file(file)) throw Error("there is no such file");
    if (fs::file_size(file) > kLargestHubMetadata)
      throw Error("it is larger than " + format_size(kLargestHubMetadata));
    // As bytes, since the `kernels` client reads no UTF-16.
    const Value parsed = parse_json(read_file(file), "metadata.json");
    if (parsed.type() != Value::Type::table) throw Error("it is not a JSON object");
    document = parsed;
  });
  if (document) {
    const auto field = [&](const char* key) { return document.require(key, "..."); };
    attempt([&] { metadata.name = read_kernel_name(field("name")); });
    attempt([&] { metadata.id = read_kernel_id(field("id")); });
    attempt([&] { field("version").integer(); });
    attempt([&] { field("license").string(); });
    if (const Value layout = document.find("build-layout"))
      attempt([&] { metadata.zipped = layout.choice({"files", "zip"}) == "zip"; });
    attempt([&] { check_depends(field("python-depends"), claims.backend); });
    attempt([&] { read_backend(field("backend"), claims, metadata); });
    attempt([&] {
      for (const Value& item : document.find("kernel-depends").items()) read_dependency(item);
    });
    if (const Value provenance = document.find("provenance"))
      attempt(
          [&] { provenance.require("kernel-builder", "...").require("version", "...").string(); });
    if (const Value digest = document.find("digest")) {
      attempt([&] { read_digests(digest, metadata); });
    } else {
      findings.push_back({"hub-no-digest",
                          "metadata.json",
                          "has no digests, so nobody can verify the variant",
                          {},
                          "build it with a current builder"});
    }
  }
  if (!faults.empty())
    findings.push_back({"hub-metadata", "metadata.json", "is not what the loader demands",
                        few(faults), "build the variant again, or correct these fields"});
  return metadata;
}

}  // namespace km
