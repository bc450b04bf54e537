#include "base/inflate_ahead.hpp"

#include <random>

#include "base/process.hpp"
#include "base/zip_pack.hpp"
#include "support.hpp"

namespace km {
namespace {

class InflateAhead : public WithFolder {
 protected:
  using Status = Inflater::Status;
  static constexpr size_t kMiB = 1 << 20;

  struct Result : InflatedAhead {
    std::string bytes;
  };

  // Noise between copies of one header, each of which is deflated as a copy of the one before. So
  // every block depends on the first.
  static std::string records(size_t size, unsigned seed = 1) {
    std::minstd_rand random(seed);
    std::string bytes;
    while (bytes.size() < size) {
      bytes += "the header of a record, which is always the same";
      for (size_t left = random() % 700; left > 0; --left)
        bytes += static_cast<char>((random() >> 8) % 90);
    }
    return bytes;
  }

  std::string by_zlib(const std::string& bytes) {
    write_file(dir / "in", bytes);
    const char* code =
        "import sys, zlib; z = zlib.compressobj(wbits=-15);"
        "open(sys.argv[2], 'wb').write(z.compress(open(sys.argv[1], 'rb').read()) + z.flush())";
    output_of({"python3", "-c", code, dir / "in", dir / "out"}).value();
    return read_file(dir / "out");
  }

  static Result ahead(const std::string& packed, unsigned threads = 3, size_t most = SIZE_MAX) {
    const DeflateStream stream{packed.size(), packed.size() * 8,
                               [&](uint64_t offset, char* to, size_t count) {
                                 EXPECT_EQ(packed.copy(to, count, offset), count);
                               }};
    std::string bytes;
    const InflatedAhead done = inflate_ahead(
        stream, threads, [&](std::string_view piece) { return (bytes += piece).size() < most; });
    return {done, bytes};
  }
};

TEST_F(InflateAhead, MakesMostOfWhatZlibAndKernmillDeflate) {
  const std::string bytes = records(4 * kMiB);
  for (const unsigned threads : {1, 5}) {
    const Result result = ahead(by_zlib(bytes), threads);
    EXPECT_EQ(result.status, Status::finished);
    EXPECT_TRUE(result.bytes == bytes);
    EXPECT_GT(result.ahead, bytes.size() * 3 / 4);
  }
  ChunkDeflater deflater;
  std::string packed;
  for (size_t at = 0; at < bytes.size(); at += kMiB / 8)
    packed += deflater.deflate(bytes.substr(at, kMiB / 8), at + kMiB / 8 >= bytes.size());
  const Result result = ahead(packed);
  EXPECT_TRUE(result.bytes == bytes);
  EXPECT_GT(result.ahead, bytes.size() * 3 / 4);
}

TEST_F(InflateAhead, TakesNoStoredStreamForTheRealOne) {
  const std::string inner = by_zlib(records(2 * kMiB));
  const std::string after = records(kMiB, 2);
  const Result result = ahead(stored_blocks(inner, false) + by_zlib(after));
  EXPECT_EQ(result.status, Status::finished);
  EXPECT_TRUE(result.bytes == inner + after);
  EXPECT_LT(result.ahead, after.size());
  EXPECT_GT(result.ahead, 0U);
}

TEST_F(InflateAhead, TakesNothingAfterTheFinalBlock) {
  const std::string bytes = records(kMiB);
  const Result result = ahead(by_zlib(bytes) + by_zlib(records(2 * kMiB, 2)));
  EXPECT_EQ(result.status, Status::finished);
  EXPECT_TRUE(result.bytes == bytes);
}

TEST_F(InflateAhead, LeavesWhatGrowsTooMuchToTheCaller) {
  const std::string bytes = records(kMiB) + std::string(16 * kMiB, '\0') + records(kMiB, 2);
  const Result result = ahead(by_zlib(bytes));
  EXPECT_TRUE(result.bytes == bytes);
  EXPECT_LT(result.ahead, 2 * kMiB);
}

TEST_F(InflateAhead, EndsAsOneInflaterDoes) {
  const std::string sound = by_zlib(records(kMiB));
  EXPECT_EQ(ahead(sound, 3, kMiB / 2).status, Status::stopped);
  EXPECT_EQ(ahead(sound.substr(0, sound.size() - 9)).status, Status::needs_input);
  std::minstd_rand random(1);
  for (int round = 0; round < 40; ++round) {
    std::string packed = sound;
    // Some reach a header, and most give other bytes.
    packed.replace(random() % packed.size(), 1 + random() % 9000, records(1, round));
    std::string bytes;
    const Status status = Inflater(kMiB).feed(packed, [&](std::string_view piece) {
      bytes += piece;
      return true;
    });
    const Result result = ahead(packed);
    EXPECT_EQ(result.status, status) << round;
    EXPECT_TRUE(status == Status::damaged || result.bytes == bytes) << round;
  }
}

}  // namespace
}  // namespace km
