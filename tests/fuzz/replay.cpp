// Stands in for libFuzzer, so that any compiler can run a fuzzer: on each file in a folder, and on
// changed copies of it, which are the same in every run.
#include <random>

#include "base/files.hpp"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size);

namespace {

constexpr int kCopies = 2000;

std::string changed(const std::string& seed, std::minstd_rand& random) {
  std::string bytes = seed;
  for (size_t edits = 1 + random() % 3; edits > 0; --edits) {
    // Binary formats keep their tables at either end.
    const size_t distance = random() % (1 + (bytes.size() >> random() % 6));
    const size_t at = random() % 2 == 0 ? distance : bytes.size() - distance;
    const size_t cut = random() % 3;
    if (const size_t from = random() % seed.size(); random() % 2 == 0) {
      bytes.replace(at, cut, seed, from, random() % 3);
    } else {
      bytes.replace(at, 1, 1, static_cast<char>(from % 2 == 0 ? random() : 0xFF));
    }
  }
  return bytes;
}

}  // namespace

int main(int argc, char** argv) {
  const km::Strings names = argc == 2 ? km::folder_entries(argv[1]) : km::Strings();
  if (names.empty()) {
    fmt::print(stderr, "{}: name a folder of seeds\n", argv[0]);
    return 2;
  }
  for (const std::string& name : names) {
    const std::string seed = km::read_file(km::fs::path(argv[1]) / name);
    std::minstd_rand random(seed.size());
    for (int copy = 0; copy <= (seed.empty() ? 0 : kCopies); ++copy) {
      const std::string text = copy == 0 ? seed : changed(seed, random);
      // A string has spare room, in which a read past its end would go unseen.
      const std::vector<uint8_t> exact(text.begin(), text.end());
      LLVMFuzzerTestOneInput(exact.data(), exact.size());
    }
  }
  return 0;
}
