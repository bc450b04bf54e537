#include <chrono>
#include <thread>

#include "base/archive.hpp"
#include "base/hash.hpp"
#include "base/machine.hpp"
#include "base/process.hpp"
#include "base/url.hpp"
#include "base/utf8.hpp"
#include "support.hpp"

namespace km {
namespace {

using Files = WithFolder;
using ThisMachine = WithFolder;
constexpr uint64_t kGiB = uint64_t{1} << 30;

TEST(Text, ParsesSizesAsPeopleTypeThem) {
  EXPECT_EQ(parse_size("1024"), 1024U);
  EXPECT_EQ(parse_size("500M"), 500U << 20);
  EXPECT_EQ(parse_size("1.5 GiB"), 3U << 29);
  EXPECT_EQ(parse_size("2gb"), 2 * kGiB);
  for (const char* bad : {"", "G", "-1G", "1X", "1GG", "nan", "inf"})
    EXPECT_FALSE(parse_size(bad)) << bad;
}

TEST(Text, SuggestsOnlyWhatIsNear) {
  EXPECT_EQ(suggest("cuda_flags", {"cxx-flags", "cuda-flags"}), "did you mean `cuda-flags`?");
  EXPECT_EQ(suggest("banana", {"cpu", "cuda"}), "choose from: cpu, cuda");
}

TEST(Text, DecodesByteOrderMarks) {
  EXPECT_EQ(decode_text("\xEF\xBB\xBFx"), "x");
  EXPECT_EQ(decode_text({"\xFF\xFEx\0\xE9\0", 6}), "x\xC3\xA9");
  EXPECT_EQ(decode_text({"\xFE\xFF\0x", 4}), "x");
  EXPECT_TRUE(is_utf8("x\xC3\xA9\xF4\x8F\xBF\xBF"));
  // Cut, overlong, a surrogate, and beyond Unicode.
  for (const char* bad : {"\xC3", "\x80", "\xC0\xAF", "\xED\xA0\x80", "\xF4\x90\x80\x80"})
    EXPECT_FALSE(is_utf8(bad)) << printable(bad);
}

TEST(Urls, EscapeAllButWhatIsKept) {
  EXPECT_EQ(http::percent_encode(""), "");
  EXPECT_EQ(http::percent_encode("a b/\xC3\xA9~%2F", "/"), "a%20b/%C3%A9~%252F");
  EXPECT_EQ(http::percent_encode("a b/%2F", "%/"), "a%20b/%2F");
  EXPECT_EQ(http::percent_decode("a%20b+%00"), std::string("a b+\0", 5));
}

TEST(Text, HidesSecretsInUrls) {
  EXPECT_EQ(hide_secrets("file:///home/t/site/"), "file:///home/t/site/");
  EXPECT_EQ(hide_secrets("see https://me:p@ss@host/a?sig=1 and https://host/t/tok-1/chan."),
            "see https://***@host/a?*** and https://host/t/***/chan.");
}

TEST(Hash, MatchesTheStandardsVector) {
  EXPECT_EQ(sha256("abc"), "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
  EXPECT_EQ(hex_to_base64(sha256("abc")), "ungWv48Bz+pBQUDeXa4iI7ADYaOWF3qctBD/YfIAFa0=");
  EXPECT_NE(sha256_parts({"ab", "c"}), sha256_parts({"a", "bc"}));
}

TEST_F(Files, DigestsSeeAnEditThatKeepsSizeAndTime) {
  FileDigests digests(dir / "notes");
  write_file(dir / "f", "one");
  const auto time = fs::last_write_time(dir / "f");
  EXPECT_EQ(digests.of(dir / "f"), sha256("one"));
  ASSERT_TRUE(run({.argv = {"sh", "-c", "printf two > f"}, .cwd = dir}).ok());
  fs::last_write_time(dir / "f", time);
  EXPECT_EQ(digests.of(dir / "f"), sha256("two"));
  EXPECT_EQ(digests.of(dir / "absent"), "");
}

TEST_F(Files, DigestsLastFromRunToRunUntilTheFileChanges) {
  const auto digest = [&](const char* name) { return FileDigests(dir / "notes").of(dir / name); };
  for (const char* name : {"f", "g"}) write_file(dir / name, name);
  const auto time = fs::last_write_time(dir / "g");
  // Young files are always read.
  const auto age = [] { std::this_thread::sleep_for(std::chrono::milliseconds(3100)); };
  age();
  EXPECT_EQ(digest("f") + digest("g"), sha256("f") + sha256("g"));

  const fs::path note = dir / "notes" / folder_entries(dir / "notes").at(0);
  const std::string other = replace_all(read_file(note), sha256("f"), sha256("planted"));
  write_file(note, other);
  EXPECT_EQ(digest("f"), sha256("f")) << "a damaged note counts";
  write_file(note, sha256(other.substr(64)) + other.substr(64));
  EXPECT_EQ(digest("f"), sha256("planted")) << "the file was read again";

  ASSERT_TRUE(run({.argv = {"sh", "-c", "printf h > g"}, .cwd = dir}).ok());
  fs::last_write_time(dir / "g", time);
  age();
  EXPECT_EQ(digest("g"), sha256("h"));
}

TEST_F(Files, AnUnfinishedWriteLeavesTheOldFile) {
  write_file(dir / "d/f", "old");
  AtomicFile(dir / "d/f").write("new");
  EXPECT_EQ(read_file(dir / "d/f"), "old");
  EXPECT_THAT(list_files(dir / "d"), ElementsAre("f"));
}

TEST_F(Files, ScratchFoldersOfDeadProcessesAreSwept) {
  const ScratchDir alive(dir);
  write_file(dir / ".kernmill-tmp-dead/litter", "");
  const ScratchDir next(dir);
  EXPECT_FALSE(fs::exists(dir / ".kernmill-tmp-dead"));
  EXPECT_TRUE(fs::exists(alive.path()));
}

TEST_F(Files, UnpackRefusesToLeaveItsFolder) {
  write_file(dir / "in/a.h", "text");
  ASSERT_TRUE(run({.argv = {"tar", "czf", "t.tgz", "in"}, .cwd = dir}).ok());
  unpack(dir / "t.tgz", dir / "out",
         [](std::string_view name) { return std::string(name.substr(3)); });
  EXPECT_EQ(read_file(dir / "out/a.h"), "text");
  EXPECT_THAT(
      error_of([&] { unpack(dir / "t.tgz", dir / "out", [](auto) { return "x/../../a.h"; }); }),
      HasSubstr("leaves its folder"));
  EXPECT_FALSE(fs::exists(dir / "a.h"));
}

TEST(Process, ReportsStatusSignalsAndMissingPrograms) {
  const Exit failed = run({.argv = {"sh", "-c", "echo out; echo err >&2; exit 3"}});
  EXPECT_EQ(failed.status, 3);
  EXPECT_EQ(failed.output, "out\nerr\n");
  EXPECT_EQ(run({.argv = {"sh", "-c", "kill -9 $$"}}).status, 137);
  EXPECT_THAT(run({.argv = {"no-such-program"}}).output, HasSubstr("cannot start no-such-program"));
}

TEST_F(ThisMachine, TheTightestCgroupV2LimitWins) {
  write_file(dir / "proc/meminfo", "MemTotal: 99999999 kB\nMemAvailable: 67108864 kB\n");
  EXPECT_EQ(available_memory(dir), 64 * kGiB);
  write_file(dir / "proc/self/cgroup", "0::/pod/job\n");
  write_file(dir / "sys/fs/cgroup/pod/job/memory.max", "max\n");
  write_file(dir / "sys/fs/cgroup/pod/memory.max", std::to_string(16 * kGiB));
  write_file(dir / "sys/fs/cgroup/pod/memory.stat",
             fmt::format("anon {}\nfile {}\n", kGiB, 9 * kGiB));
  write_file(dir / "sys/fs/cgroup/pod/cpu.max", "50000 100000\n");
  EXPECT_EQ(available_memory(dir), 15 * kGiB);
  EXPECT_EQ(available_cpus(dir), 1U);
}

TEST_F(ThisMachine, ReadsCgroupV1) {
  write_file(dir / "proc/meminfo", "MemAvailable: 67108864 kB\n");
  write_file(dir / "proc/self/cgroup", "5:cpu,cpuacct:/\n4:memory:/job\n");
  write_file(dir / "sys/fs/cgroup/memory/job/memory.limit_in_bytes", std::to_string(8 * kGiB));
  EXPECT_EQ(available_memory(dir), 8 * kGiB);
}

}  // namespace
}  // namespace km
