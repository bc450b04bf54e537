#include "base/http_attempt.hpp"
#include "support.hpp"

namespace km::http {
namespace {

using Certificates = WithFolder;

TEST_F(Certificates, AreFoundWhereEachDistributionKeepsThem) {
  for (const char* path :
       {"etc/ssl/certs/ca-certificates.crt", "etc/pki/tls/certs/ca-bundle.crt",
        "etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", "etc/ssl/ca-bundle.pem"}) {
    write_file(dir / path, "pem");
    EXPECT_EQ(find_trust({}, dir).bundle, dir / path);
    fs::remove(dir / path);
  }
  EXPECT_EQ(find_trust({}, dir).bundle, "");
  EXPECT_EQ(find_trust({}, dir).folder, dir / "etc/ssl/certs");
}

TEST_F(Certificates, ThatTheUserNamesComeFirstEvenIfMissing) {
  write_file(dir / "etc/ssl/cert.pem", "pem");
  EXPECT_EQ(find_trust({{"SSL_CERT_FILE", "a"}, {"CURL_CA_BUNDLE", "b"}}, dir).bundle, "a");
  EXPECT_EQ(find_trust({{"SSL_CERT_FILE", ""}, {"REQUESTS_CA_BUNDLE", "c"}}, dir).bundle, "c");
  EXPECT_EQ(find_trust({{"REQUESTS_CA_BUNDLE", dir}}, dir).folder, dir);
  EXPECT_EQ(find_trust({{"SSL_CERT_DIR", "d"}}, dir).folder, "d");
}

}  // namespace
}  // namespace km::http
