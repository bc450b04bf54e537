#include <gmock/gmock.h>

#include "base/locks.hpp"
#include "engine/ready_steps.hpp"
#include "farm/mirror.hpp"

namespace km::farm {
namespace {

using namespace std::chrono_literals;
using namespace std::string_literals;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;
using testing::Pair;

TEST(FarmProto, WritesAndReadsTheWireFormat) {
  const std::string bytes = Encoder().number(1, 150).text(2, "hi").number(3, 0).item(17, "");
  EXPECT_EQ(bytes, "\x08\x96\x01\x12\x02hi\x8a\x01\x00"s);
  const std::string more = bytes + "\x25zzzz\x2a\x03\x01\xac\x02\x28\x07";
  const Message message(more);
  EXPECT_EQ(message.number(1), 150U);
  EXPECT_EQ(message.text(2), "hi");
  EXPECT_TRUE(message.has(17));
  EXPECT_FALSE(message.has(3));
  EXPECT_THAT(message.numbers(5), ElementsAre(1, 300, 7));
  for (const std::string& bad : {"\x12\x05hi"s, "\x08"s, "\x0b"s, "\x08" + std::string(11, '\xff')})
    EXPECT_THROW(Message{bad}, Error);
}

std::string farm_refusal(const std::string& address, Environment env = {}) {
  env["KERNMILL_REMOTE"] = address;
  try {
    read_settings(env);
  } catch (const InputError& error) {
    return error.what();
  }
  return {};
}

TEST(FarmSettings, AreRead) {
  EXPECT_FALSE(read_settings({{"KERNMILL_REMOTE", "none"}}));
  const auto settings = read_settings({{"KERNMILL_REMOTE", " GRPCS://Farm.invalid/\r\n"},
                                       {"KERNMILL_REMOTE_HEADERS", "X-Key=a=b, Authorization: B c"},
                                       {"KERNMILL_REMOTE_PROPERTIES", "z=1,2\nimage=d://i\n"}});
  EXPECT_EQ(settings->address, "grpcs://farm.invalid:443");
  EXPECT_THAT(settings->headers, ElementsAre(Pair("x-key", "a=b"), Pair("authorization", "B c")));
  EXPECT_THAT(settings->platform, ElementsAre(Pair("image", "d://i"), Pair("z", "1,2")));
  for (const char* address : {"farm:80", "https://farm", "grpc://", "grpc://a/main", "grpc://a:x"})
    EXPECT_THAT(farm_refusal(address), HasSubstr("is no farm's address")) << address;
  EXPECT_THAT(farm_refusal("grpc://a", {{"KERNMILL_REMOTE_JOBS", "0"}}), HasSubstr("cannot be"));
  EXPECT_THAT(farm_refusal("grpcs://a", {{"KERNMILL_REMOTE_CA", "/no"}}), HasSubstr("names /no"));
}

TEST(FarmSettings, KeepCredentialsPrivate) {
  const Environment key{{"KERNMILL_REMOTE_HEADERS", "x-key=secret"}};
  for (const char* address : {"grpc://localhost:1", "grpc://127.0.0.9:1", "grpc://[::1]:1"})
    EXPECT_EQ(farm_refusal(address, key), "") << address;
  for (const char* address : {"grpc://farm.invalid", "grpc://127.0.0.1.invalid"})
    EXPECT_THAT(farm_refusal(address, key), HasSubstr("unencrypted")) << address;
  for (const std::string& refusal :
       {farm_refusal("grpcs://me:secret@a"), farm_refusal("grpcs://a?key=secret"),
        farm_refusal("grpcs://a", {{"KERNMILL_REMOTE_HEADERS", "secret"}}),
        farm_refusal("grpcs://a", {{"KERNMILL_REMOTE_HEADERS", "a b=secret"}}),
        farm_refusal("grpcs://a", {{"KERNMILL_REMOTE_KEY", "-----BEGIN secret"}})}) {
    EXPECT_NE(refusal, "");
    EXPECT_THAT(refusal, Not(HasSubstr("secret")));
  }
}

TEST(FarmMirror, DependsOnWhereAMountLiesOnlyIfAPathLeavesIt) {
  const ScratchDir scratch(fs::temp_directory_path());
  FileDigests digests(scratch.path() / "digests");
  const auto digest = [&](const char* checkout, const char* path) {
    write_file(scratch.path() / checkout / "src/a/b.h", "b");
    InputTree tree;
    mirror({path}, {{{"_src", scratch.path() / checkout / "src"}}}, digests, tree);
    std::vector<Blob> blobs;
    return tree.seal(blobs).hash;
  };
  EXPECT_EQ(digest("one", "_src/a/../a/b.h"), digest("two", "./_src/a/b.h"));
  EXPECT_NE(digest("one", "_src/../src/a/b.h"), digest("two", "_src/../src/a/b.h"));
}

struct IdleFarm : Farm {
  std::optional<ActionResult> run(const Action&, const BlobStore&, const fs::path&,
                                  Control&) override {
    return std::nullopt;
  }
  std::string where() const override { return {}; }
  size_t room() const override { return 1; }
  std::chrono::seconds patience() const override { return 10s; }
  FarmTally tally() const override { return {}; }
};

TEST(FarmRace, WaitsLongerForAStepThatAWorkerHasAndNotForAFarmThatOnlyLoses) {
  const Graph graph;
  const IdleFarm farm;
  ReadySteps ready(graph, &farm);
  const auto now = std::chrono::steady_clock::now();
  EXPECT_FALSE(ready.is_overdue(now - 5s, {}, 100));
  EXPECT_TRUE(ready.is_overdue(now - 11s, {}, 100));
  EXPECT_FALSE(ready.is_overdue(now - 900s, now - 300s, 100));
  EXPECT_TRUE(ready.is_overdue(now - 900s, now - 411s, 100));
  ready.note_finish(/*remote=*/false, /*raced=*/true);
  EXPECT_TRUE(ready.is_overdue(now, {}, 100));
  ready.note_finish(/*remote=*/true, /*raced=*/true);
  EXPECT_FALSE(ready.is_overdue(now, {}, 100));
  EXPECT_FALSE(ready.is_overdue(now - 900s, now - 411s, 100));
  EXPECT_TRUE(ready.is_overdue(now - 900s, now - 811s, 100));
}

}  // namespace
}  // namespace km::farm
