#include <random>

#include "engine/partition.hpp"
#include "engine/remote_place.hpp"
#include "pipeline/deadline.hpp"
#include "support.hpp"

namespace km {
namespace {

TEST(Partition, BalancesUnevenChoresWhateverTheirOrder) {
  std::mt19937 random(1);
  std::vector<Chore> chores;
  for (int i = 0; i < 400; ++i) chores.push_back({{std::to_string(i)}, "", 1 + random() % 50});
  const Partition first = partition(chores, 8);
  const auto [least, most] = std::ranges::minmax(first.loads);
  EXPECT_LE(most - least, most / 100);

  std::ranges::reverse(chores);
  Partition second = partition(chores, 8);
  std::ranges::reverse(second.owners);
  EXPECT_EQ(second.owners, first.owners);
}

TEST(Partition, CountsEqualWorkOnce) {
  const Partition division = partition({{{"a"}, "x", 5}, {{"a"}, "x", 5}, {{"b"}, "x", 5}}, 2);
  EXPECT_THAT(division.owners, ElementsAre(0, 0, 1));
  EXPECT_THAT(division.loads, ElementsAre(5, 5));
}

TEST(Partition, DividesAGroupOnlyForBalance) {
  std::vector<Chore> chores{{{"a", "", "80"}, "80", 5}, {{"a", "", "90"}, "90", 5}};
  EXPECT_THAT(partition(chores, 3).loads, ElementsAre(5, 5, 0));
  chores.push_back({{"b", "", ""}, "", 10});
  EXPECT_THAT(partition(chores, 2).owners, ElementsAre(0, 0, 1));
  EXPECT_THAT(partition({}, 2).loads, ElementsAre(0, 0));
}

TEST(Deadline, ReadsDurations) {
  EXPECT_EQ(deadline_seconds("90"), 90);
  EXPECT_EQ(deadline_seconds("5h 30M"), 19800);
  EXPECT_EQ(deadline_seconds("1.5d"), 129600);
  EXPECT_EQ(deadline_seconds("@1"), 0);
}

class S3Place : public WithFolder {
 protected:
  HttpPlace place(const std::string& location, Environment env = {}) {
    env["HOME"] = dir;
    return http_place(location, env);
  }
};

TEST_F(S3Place, NoSecretTravelsUnencrypted) {
  const Environment token{{"KERNMILL_SHARED_CACHE_TOKEN", "secret"}};
  for (const char* url : {"http://cache.test/x", "HTTP://127.0.0.1.test/x", "http://10.0.0.1/x"})
    EXPECT_THAT(error_of([&] { place(url, token); }), HasSubstr("unencrypted")) << url;
  EXPECT_THAT(error_of([&] { place("http://me:secret@cache.test"); }), HasSubstr("unencrypted"));
  for (const char* url :
       {"https://cache.test", "http://localhost:1", "http://127.0.0.2", "http://[::1]"})
    EXPECT_EQ(place(url, token).credentials.bearer, "secret") << url;
  EXPECT_EQ(place("http://cache.test").url, "http://cache.test/");

  Environment keys{{"AWS_ENDPOINT_URL", "http://s3.test"},
                   {"AWS_ACCESS_KEY_ID", "id"},
                   {"AWS_SECRET_ACCESS_KEY", "key"}};
  EXPECT_EQ(place("s3://b", keys).credentials.user, "id");
  keys["AWS_SESSION_TOKEN"] = "secret";
  EXPECT_THAT(error_of([&] { place("s3://b", keys); }), HasSubstr("unencrypted"));
}

TEST_F(S3Place, NamesTheBucketsHost) {
  EXPECT_EQ(place("s3://b/x y//z/").url, "https://b.s3.us-east-1.amazonaws.com/x%20y/z/");
  EXPECT_EQ(place("s3://b.c", {{"AWS_REGION", "eu-west-1"}}).url,
            "https://s3.eu-west-1.amazonaws.com/b.c/");
  EXPECT_EQ(place("s3://b/x", {{"AWS_ENDPOINT_URL", "http://s3.test:9000"}}).url,
            "http://s3.test:9000/b/x/");
  EXPECT_THAT(error_of([&] { place("s3://b", {{"AWS_REGION", "a/b"}}); }),
              HasSubstr("not a region"));
}

TEST_F(S3Place, TakesKeysFromVariablesBeforeFilesAndNeverMixesThem) {
  EXPECT_EQ(place("s3://b").credentials.aws_region, "");
  write_file(dir / ".aws/credentials",
             "[default]\naws_access_key_id=id\naws_secret_access_key=key\naws_session_token=t\n");
  write_file(dir / ".aws/config", "[default]\nregion = eu-west-1\n");
  const http::Credentials from_file = place("s3://b").credentials;
  EXPECT_EQ(from_file.password, "key");
  EXPECT_EQ(from_file.aws_region, "eu-west-1");
  EXPECT_EQ(from_file.headers, (http::Headers{{"x-amz-security-token", "t"}}));

  Environment env{{"AWS_ACCESS_KEY_ID", "other"}};
  EXPECT_THAT(error_of([&] { place("s3://b", env); }), HasSubstr("set both"));
  env["AWS_SECRET_ACCESS_KEY"] = "secret";
  EXPECT_EQ(place("s3://b", env).credentials.user, "other");
  EXPECT_THAT(place("s3://b", env).credentials.headers, IsEmpty());
  EXPECT_THAT(error_of([&] { place("s3://b", {{"AWS_PROFILE", "x"}}); }), HasSubstr("no profile"));
}

}  // namespace
}  // namespace km
