// The verbs for variants that are built, by any builder.
#include "audit/audit.hpp"
#include "audit/hub_metadata.hpp"
#include "audit/report.hpp"
#include "base/console.hpp"
#include "base/hash.hpp"
#include "cli/builder_verbs.hpp"
#include "hub/metadata.hpp"
#include "pypack/manylinux.hpp"

namespace km::cli {
namespace {

struct AbiFlags {
  std::string manylinux = "manylinux_2_28";
  std::string macos = "15.0";
  std::string python = "3.9";
  std::string torch;
};

bool is_version_text(const std::string& text) { return Version::parse(text).has_value(); }

// Returns whether there were any.
bool show_faults(const HubVariant& variant, const Findings& findings, const Artifact& artifact) {
  for (const Finding& finding : findings)
    console::print(fmt::format("{}: {}", variant.name, finding_text(finding, artifact)));
  return !findings.empty();
}

void require_sound(size_t faulty, const char* fault) {
  if (faulty > 0) throw Error(fmt::format("{} in {}", fault, count_of(faulty, "variant")));
}

void check_metadata_of(const std::vector<HubVariant>& variants) {
  size_t faulty = 0;
  for (const HubVariant& variant : variants) {
    Findings findings;
    read_hub_metadata(variant.dir / "metadata.json",
                      variant_claims(variant.name).value_or(Claims{}), findings);
    std::erase_if(findings, [](const Finding& one) { return one.severity() != Severity::error; });
    if (show_faults(variant, findings, {.kind = Artifact::Kind::variant})) ++faulty;
  }
  require_sound(faulty, "metadata.json is not valid");
}

Claims abi_claims(const AbiFlags& flags) {
  const Version python = *Version::parse(flags.python);
  const Claims claims{
      .glibc = parse_policy(flags.manylinux),
      .macos = Version::parse(flags.macos),
      .python = PythonClaim{PythonClaim::Abi::stable, python, "cp" + python.compact() + "-abi3"},
      .stable_abi = Version::parse(flags.torch)};
  if (claims.glibc) return claims;
  throw Error("there is no policy " + flags.manylinux, "write it like manylinux_2_28");
}

// The flags alone say what a library is held to, and not its variant's name.
void check_abi(const fs::path& dir, const AbiFlags& flags) {
  const Claims claims = abi_claims(flags);
  size_t faulty = 0;
  size_t libraries = 0;
  for (const HubVariant& variant : require_variants(dir)) {
    std::map<std::string, fs::path> files;
    for (const std::string& path : list_files(variant.dir)) {
      if (is_named_as_library(path)) files[path] = variant.dir / path;
    }
    libraries += files.size();
    Artifact artifact = open_files(files);
    artifact.claims = claims;
    AuditReport report = km::audit(std::move(artifact), {}, {});
    std::erase_if(report.findings, [](const Finding& finding) {
      return !is_one_of(finding.code, {"manylinux-version", "macos-version", "python-abi",
                                       "torch-stable-abi", "damaged-file"});
    });
    if (show_faults(variant, report.findings, report.artifact)) ++faulty;
  }
  require_sound(faulty, "the ABI is not kept");
  console::print(fmt::format("checked {} {}", libraries, libraries == 1 ? "library" : "libraries"));
}

std::string with_digests(const HubVariant& variant) {
  Value files = Value::table();
  for (const std::string& path : list_files(variant.dir)) {
    if (!needs_digest(path)) continue;
    const std::string digest = sha256_file(variant.dir / path);
    if (digest.empty()) throw_errno("read", variant.dir / path);
    files.set(path, hex_to_base64(digest));
  }
  Value metadata = variant.metadata;
  return to_json(
      metadata.set("digest", Value::table().set("algorithm", "sha256").set("files", files)));
}

void hash_variants(const fs::path& dir) {
  const std::vector<HubVariant> variants = require_variants(dir);
  check_metadata_of(variants);
  for (const HubVariant& variant : variants) {
    const std::string text = with_digests(variant);
    // A signature is of the file's very bytes.
    if (text == to_json(variant.metadata)) continue;
    write_file(variant.dir / "metadata.json", text);
    console::print("hashed " + variant.name);
    if (is_file(variant.dir / "metadata.json.sigstore"))
      console::warning(fmt::format("the signature of {} no longer holds", variant.name));
  }
}

}  // namespace

void add_check_verbs(Subcommand root) {
  add_folder_verb(root, "check-builds", "Check each variant's metadata.json",
                  [](const fs::path& dir) { check_metadata_of(require_variants(dir)); });
  const auto flags = std::make_shared<AbiFlags>();
  const Subcommand abi = add_folder_verb(root, "check-abi", "Check what the libraries import",
                                         [=](const fs::path& dir) { check_abi(dir, *flags); });
  abi.option("-m,--manylinux", flags->manylinux, "The policy (default: manylinux_2_28)")
      .value_name("NAME");
  for (const Flag& flag :
       {abi.option("--macos", flags->macos, "The oldest macOS to run on (default: 15.0)"),
        abi.option("-p,--python-abi", flags->python, "Python's stable ABI (default: 3.9)"),
        abi.option("--torch-stable-abi", flags->torch, "Also hold them to Torch's stable ABI")})
    flag.value_name("VERSION").accepts("a version", is_version_text);
  add_folder_verb(root, "hash", "Write each file's digest into its variant's metadata.json",
                  hash_variants);
}

}  // namespace km::cli
