#include "base/http_trust.hpp"

namespace km::http {

Trust find_trust(const Environment& env, const fs::path& root) {
  const auto variable = [&](const char* name) { return env.contains(name) ? env.at(name) : ""; };
  Trust trust{.folder = variable("SSL_CERT_DIR")};
  for (const char* name : {"SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE"}) {
    // Python's requests also takes a folder there.
    const std::string path = variable(name);
    if (path.empty()) continue;
    (is_dir(path) ? trust.folder : trust.bundle) = path;
    return trust;
  }
  for (const char* path : {
           "etc/ssl/certs/ca-certificates.crt",                 // Debian, Ubuntu, Arch, NixOS
           "etc/pki/tls/certs/ca-bundle.crt",                   // Red Hat, Amazon Linux
           "etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",  // Fedora
           "etc/ssl/ca-bundle.pem",                             // SUSE
           "etc/ssl/cert.pem",
       }) {
    if (!is_file(root / path)) continue;
    trust.bundle = root / path;
    return trust;
  }
  if (trust.folder.empty() && is_dir(root / "etc/ssl/certs")) trust.folder = root / "etc/ssl/certs";
  return trust;
}

}  // namespace km::http
