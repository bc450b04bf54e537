#include <random>

#include "base/hash.hpp"
#include "base/process.hpp"
#include "base/zip_pack.hpp"
#include "support.hpp"

namespace km {
namespace {

std::string noise(size_t size, unsigned seed, unsigned alphabet = 256) {
  std::minstd_rand random(seed);
  std::string bytes(size, '\0');
  for (char& c : bytes) c = static_cast<char>((random() >> 8) % alphabet);
  return bytes;
}

class Zip : public WithFolder {
 protected:
  std::string pack(const std::vector<ZipEntry>& entries, const PackOptions& options = {}) {
    ZipWriter zip(path);
    digests = pack_entries(zip, entries, options);
    zip.commit();
    return read_file(path);
  }

  // What reading every member of these bytes gives, or the error.
  std::string unpack(const std::string& bytes) {
    write_file(path, bytes);
    std::string all;
    const std::string error = error_of([&] {
      const ZipReader zip(path);
      for (const ZipMember& member : zip.members()) {
        uint64_t size = 0;
        zip.read(member, [&](std::string_view piece) {
          all += piece;
          EXPECT_LE(size += piece.size(), member.size);
        });
      }
    });
    return error == "no error" ? all : error;
  }

  // Python's reader, and so zlib, is the judge of what we write.
  std::string python(const std::string& expression) {
    const std::string code = "import sys, zipfile; z = zipfile.ZipFile(sys.argv[1]); print(";
    return output_of({"python3", "-c", code + expression + ")", path.string()}).value_or("failed");
  }

  static void put(std::string& bytes, size_t offset, uint32_t value) {
    std::memcpy(bytes.data() + offset, &value, sizeof value);
  }

  fs::path path = dir / "a.zip";
  Strings digests;
};

TEST_F(Zip, ChunksJoinToTheSameBytesOnAnyNumberOfThreads) {
  constexpr size_t kMiB = 1 << 20;
  const std::string mixed = noise(kMiB, 1, 7) + noise(kMiB, 2) + std::string(kMiB, 'x') +
                            noise(kMiB / 2, 3) + noise(kMiB / 2, 4, 40) + "end";
  write_file(dir / "mixed", mixed);
  const std::vector<ZipEntry> entries{{.name = "mixed", .source = dir / "mixed"},
                                      {.name = "empty"},
                                      {.name = "whole", .text = noise(kMiB, 5)},
                                      {.name = "é.sh", .text = "true\n", .executable = true}};
  const std::string bytes = pack(entries);
  EXPECT_TRUE(bytes == pack(entries, {.threads = 5}));
  EXPECT_TRUE(unpack(bytes) == mixed + entries[2].text + "true\n");
  EXPECT_THAT(digests,
              ElementsAre(sha256(mixed), sha256(""), sha256(entries[2].text), sha256("true\n")));
  EXPECT_EQ(python("z.testzip(), oct(z.getinfo('\\xe9.sh').external_attr >> 16)"), "None 0o100755");
}

TEST_F(Zip, ReadingAheadMakesTheSameChecks) {
  const std::string text = noise(2 << 20, 1, 90);
  const std::string bytes = pack({{.name = "a", .text = text}});
  const auto read_ahead = [&] {
    const ZipReader zip(path);
    std::string all;
    zip.read_ahead(zip.members()[0], 4, [&](std::string_view piece) { all += piece; });
    return all;
  };
  EXPECT_TRUE(read_ahead() == text);
  const size_t entry = bytes.rfind(zip::kCentralHeader);
  for (const auto& [offset, value, error] : {std::tuple{16, 1, "fails its CRC check"},
                                             {24, 1 << 20, "is longer than its header says"},
                                             {20, 1 << 20, "is cut short"}}) {
    std::string changed = bytes;
    put(changed, entry + offset, value);
    write_file(path, changed);
    EXPECT_THAT(error_of(read_ahead), HasSubstr(error));
  }
}

TEST_F(Zip, AChunkMayEndOnAnyBit) {
  ChunkDeflater deflater;
  std::string plain;
  std::string packed;
  for (unsigned i = 1; i <= 300; ++i) {
    const std::string chunk = noise(i * 7, i, 1 + i % 256);
    plain += chunk;
    packed += deflater.deflate(chunk, i == 300);
  }
  pack({{.name = "a", .text = plain}});
  const ZipMember member = ZipReader(path).members()[0];
  ZipWriter zip(path);
  zip.begin(member);
  zip.append(packed);
  zip.end(member.crc);
  zip.commit();
  EXPECT_EQ(python("z.testzip()"), "None");
}

TEST_F(Zip, NoiseThatRepeatsIsStillCompressed) {
  std::string text;
  while (text.size() < 1 << 20) {
    const std::string block = noise(9001, text.size() + 1);
    text += block + block + block;
  }
  EXPECT_LT(pack({{.name = "a", .text = text}}).size(), text.size() / 2);
}

TEST_F(Zip, LeavesJustEnoughUncompressedForARatio) {
  const std::string zeros(8 << 20, '\0');
  const std::string bytes = pack({{.name = "a", .text = zeros}}, {.ratio_from = 0, .max_ratio = 5});
  EXPECT_GT(bytes.size(), zeros.size() / 5);
  EXPECT_LT(bytes.size(), zeros.size() / 3);
  EXPECT_TRUE(unpack(bytes) == zeros);
}

TEST_F(Zip, CountsMembersBeyond65535) {
  ZipWriter zip(path);
  for (int i = 0; i < 65'600; ++i) {
    zip.begin({.name = std::to_string(i), .modified = dos_time(0)});
    zip.end(0);
  }
  zip.commit();
  const ZipReader reader(path);
  EXPECT_EQ(reader.members().size(), 65'600);
  EXPECT_EQ(reader.find("65599"), &reader.members().back());
  EXPECT_EQ(reader.find("655990"), nullptr);
  EXPECT_EQ(python("len(z.namelist())"), "65600");
}

TEST_F(Zip, HoldsSizesBeyond4GiB) {
  ZipWriter zip(path);
  zip.begin({.name = "big", .size = 5'000'000'000, .method = zip::kDeflated});
  zip.append("not read");
  zip.end(0);
  zip.commit();
  const ZipReader reader(path);
  EXPECT_EQ(reader.members()[0].size, 5'000'000'000);
  EXPECT_FALSE(reader.members()[0].headers_differ);
  EXPECT_EQ(python("z.infolist()[0].file_size, z.infolist()[0].compress_size"), "5000000000 8");
}

TEST_F(Zip, AFailedWriteLeavesTheOldFile) {
  write_file(path, "old");
  EXPECT_THAT(error_of([&] { pack({{.name = "a", .source = dir / "gone"}}); }), HasSubstr("gone"));
  // Its size is given as 0.
  EXPECT_THAT(error_of([&] { pack({{.name = "a", .source = "/proc/self/status"}}); }),
              HasSubstr("changed while it was packed"));
  EXPECT_EQ(read_file(path), "old");
  EXPECT_THAT(list_files(dir), Not(testing::Contains(HasSubstr(".tmp"))));
}

TEST_F(Zip, NamesWhatIsDamaged) {
  const std::string good = pack({{.name = "a", .text = std::string(1000, 'a')}, {.name = "b"}});
  const size_t first = good.find(zip::kCentralHeader);
  const size_t second = good.rfind(zip::kCentralHeader);
  const size_t end = good.rfind(zip::kEnd);
  const auto with = [&](size_t offset, uint32_t value) {
    std::string bytes = good;
    put(bytes, offset, value);
    return unpack(bytes);
  };
  EXPECT_THAT(unpack(""), HasSubstr("a.zip is not a ZIP file"));
  EXPECT_THAT(unpack(good.substr(0, 50)), HasSubstr("a.zip is damaged: it is cut short"));
  EXPECT_THAT(with(first + 16, 1), HasSubstr("a fails its CRC check"));
  EXPECT_THAT(with(first + 20, 4), HasSubstr("a is cut short"));
  EXPECT_THAT(with(first + 24, 999), HasSubstr("a is longer than its header says"));
  EXPECT_THAT(with(first + 24, 1001), HasSubstr("a is shorter than its header says"));
  EXPECT_THAT(with(first + 24, 0xFFFFFFFF), HasSubstr("a lacks its ZIP64 sizes"));
  EXPECT_THAT(with(first + 8, 12 << 16), HasSubstr("a is packed by method 12"));
  EXPECT_THAT(with(second + 42, 0), HasSubstr("b overlaps another member"));
  EXPECT_THAT(with(second + 20, 1), HasSubstr("b runs into the directory"));
  EXPECT_THAT(with(end + 8, 0x7FFF7FFF), HasSubstr("claims more members"));
  EXPECT_THAT(with(end + 8, 0x00010001), HasSubstr("holds more than it counts"));
}

TEST_F(Zip, RefusesWhatIsOverALimit) {
  ZipWriter zip(path);
  zip.begin({.name = "a", .size = ZipReader::kMaxUnpackedSize + 1});
  zip.end(0);
  zip.commit();
  EXPECT_THAT(unpack(read_file(path)), HasSubstr("unpacks to more than 64.0 GiB"));
  pack({{.name = "a", .text = "12345"}});
  const ZipReader reader(path);
  EXPECT_EQ(reader.read_small(reader.members()[0], 5), "12345");
  EXPECT_EQ(reader.read_start(reader.members()[0], 2), "12");
  EXPECT_THAT(error_of([&] { reader.read_small(reader.members()[0], 4); }), HasSubstr("limit"));
}

TEST_F(Zip, AChangedByteGivesTheContentsOrAnError) {
  const std::string text = noise(300, 1, 5);
  const std::string good = pack({{.name = "a", .text = text}, {.name = "b", .text = "b"}});
  std::minstd_rand random(7);
  for (size_t offset = 0; offset < good.size(); ++offset) {
    std::string bytes = good;
    bytes[offset] ^= static_cast<char>(1 + random() % 255);
    fs::remove(path);
    EXPECT_THAT(unpack(bytes), testing::AnyOf(text + "b", HasSubstr("a.zip"))) << offset;
  }
}

TEST(DosTime, IsClampedAndEven) {
  EXPECT_EQ(dos_time(0), 0x00210000);
  EXPECT_EQ(dos_time(1'700'000'001), 0x576EB1AA);  // 2023-11-14 22:13:20
  EXPECT_EQ(dos_time(UINT64_MAX), 0xFF9FBF7D);
}

}  // namespace
}  // namespace km
