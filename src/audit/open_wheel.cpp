// A wheel may hold gigabytes, so memory must not grow with it. Each member is inflated once, and
// the stream is both hashed for RECORD and, if it is a binary, scanned. A small one is scanned in
// memory. A large one passes through a nameless file. Inflating, hashing and writing it then each
// have a thread, and where cores are to spare, more threads inflate ahead.
#include <fcntl.h>
#include <unistd.h>

#include <atomic>
#include <cmath>
#include <future>
#include <numeric>

#include "audit/artifact_builder.hpp"
#include "audit/wheel_checks.hpp"
#include "base/hash.hpp"
#include "base/machine.hpp"
#include "base/process.hpp"
#include "base/zip_reader.hpp"
#include "formats/document.hpp"
#include "pypack/unstated.hpp"
#include "pypack/wheel_layout.hpp"

namespace km {
namespace {

constexpr unsigned kMostThreads = 4;
constexpr uint64_t kLargestInMemory = uint64_t{8} << 20;
// Inflating ahead does the work twice, so fewer threads gain nothing. With more, hashing cannot
// keep up.
constexpr unsigned kFewestAhead = 4;
constexpr unsigned kMostAhead = 8;

// Not a finding: the fault is this machine's.
class NoRoom : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// A file without a name, so that nothing is left behind however the process ends.
class Spill {
 public:
  explicit Spill(const fs::path& preferred) {
    std::error_code ignored;
    if (!preferred.empty()) fs::create_directories(preferred, ignored);
    for (const fs::path& dir : {preferred, fs::temp_directory_path(ignored)}) {
      if (dir.empty() || fd_) continue;
      std::string name = (dir_ = dir) / "kernmill-XXXXXX";
      fd_ = Fd(mkostemp(name.data(), O_CLOEXEC));
      if (fd_) unlink(name.c_str());
    }
    if (!fd_) fail();
  }

  // Runs of zeros become holes.
  void append(std::string_view piece) {
    const bool hole =
        piece.empty() || (piece[0] == 0 && piece.substr(1) == piece.substr(0, piece.size() - 1));
    for (size_t done = 0; !hole && done < piece.size();) {
      const ssize_t count = pwrite(fd_.get(), piece.data() + done, piece.size() - done,
                                   size_ + static_cast<off_t>(done));
      if (count < 0 && errno != EINTR) fail();
      done += std::max<ssize_t>(count, 0);
    }
    size_ += static_cast<off_t>(piece.size());
  }

  fs::path finish() const {
    if (ftruncate(fd_.get(), size_) != 0) fail();
    return fmt::format("/proc/self/fd/{}", fd_.get());
  }

 private:
  [[noreturn]] void fail() const {
    throw NoRoom(
        fmt::format("cannot unpack a library into {}: {}", dir_.string(), std::strerror(errno)));
  }

  fs::path dir_;
  Fd fd_;
  off_t size_ = 0;
};

// Feeds each sink on a thread of its own, so that they work on one batch while the next is
// inflated.
class Relay {
 public:
  explicit Relay(std::vector<Sink> sinks) : sinks_(std::move(sinks)) {}

  void add(std::string_view piece) {
    if (filling_.size() + piece.size() > kBatch) pass_on();
    filling_ += piece;
  }

  void finish() {
    pass_on();
    wait();
  }

 private:
  static constexpr size_t kBatch = size_t{2} << 20;

  void pass_on() {
    wait();
    std::swap(filling_, draining_);
    filling_.clear();
    filling_.reserve(kBatch);
    for (const Sink& sink : sinks_)
      busy_.push_back(std::async(std::launch::async, [&] { sink(draining_); }));
  }

  void wait() {
    for (auto& thread : std::exchange(busy_, {})) thread.get();
  }

  std::vector<Sink> sinks_;
  std::string filling_, draining_;
  std::vector<std::future<void>> busy_;  // last, so that they are waited for before the rest goes
};

// The spare cores are divided by size, so that memory does not grow with the number of members.
unsigned threads_ahead(const ZipReader& zip, const ZipMember& member) {
  constexpr unsigned kBusy = 3;  // in order, hashing and writing
  const unsigned spare = std::clamp(available_cpus(), kBusy, kBusy + 3 * kMostAhead / 2) - kBusy;
  const double share = static_cast<double>(member.size) / static_cast<double>(zip.unpacked_size());
  const auto threads = static_cast<unsigned>(std::lround(spare * share));
  return threads < kFewestAhead ? 0 : std::min(threads, kMostAhead);
}

// Each of these returns the member's digest.
std::string read_large_member(const ZipReader& zip, const ZipMember& member,
                              const fs::path& scratch, ArtifactBuilder& builder) {
  const std::string start = zip.read_start(member, ArtifactBuilder::kStart);
  Sha256 hash;
  std::optional<Spill> spill;
  std::vector<Sink> sinks{[&](std::string_view batch) { hash.update(batch); }};
  if (is_binary(start, member.name)) {
    spill.emplace(scratch);
    sinks.emplace_back([&](std::string_view batch) { spill->append(batch); });
  }
  Relay relay(std::move(sinks));
  zip.read_ahead(member, threads_ahead(zip, member), [&](std::string_view piece) {
    throw_if_interrupted();
    relay.add(piece);
  });
  relay.finish();
  if (spill) {
    builder.add_binary(member.name, [&] { return scan_binary_file(spill->finish(), member.name); });
  } else {
    builder.add_other(member.name, start);
  }
  return hash.finish();
}

std::string read_small_member(const ZipReader& zip, const ZipMember& member,
                              ArtifactBuilder& builder) {
  const bool source =
      member.name.ends_with(".py") && member.size <= ArtifactBuilder::kLargestSource;
  Sha256 hash;
  std::string bytes;
  zip.read(member, [&](std::string_view piece) {
    throw_if_interrupted();
    hash.update(piece);
    if (source || bytes.size() < ArtifactBuilder::kStart || is_binary(bytes, member.name))
      bytes += piece;
  });
  if (is_binary(bytes, member.name)) {
    builder.add_binary(member.name, [&] { return scan_binary(bytes, member.name); });
  } else {
    builder.add_other(member.name, bytes);
  }
  return hash.finish();
}

// In the order of the members; empty for one that cannot be read.
Strings read_members(const ZipReader& zip, const fs::path& scratch, ArtifactBuilder& builder) {
  const std::vector<ZipMember>& members = zip.members();
  std::vector<size_t> order(members.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](size_t i) { return members[i].size; });
  Strings digests(members.size());
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    for (size_t at = 0; (at = next++) < order.size();) {
      const ZipMember& member = members[order[at]];
      try {
        digests[order[at]] = member.size > kLargestInMemory
                                 ? read_large_member(zip, member, scratch, builder)
                                 : read_small_member(zip, member, builder);
      } catch (const TooManySymbols&) {
        next = order.size();
        throw;
      } catch (const Error& error) {
        builder.add_damage(member.name, error.what());
      }
    }
  };
  std::vector<std::future<void>> workers;
  for (unsigned i = 0; i < std::min(available_cpus(), kMostThreads); ++i)
    workers.push_back(std::async(std::launch::async, work));
  for (auto& worker : workers) worker.get();
  return digests;
}

CoreMetadata read_metadata(const ZipReader& zip) {
  const ZipMember* member = find_info(zip.members(), "METADATA");
  try {
    if (member == nullptr) return {};
    return with_unstated_requirements(
        CoreMetadata::parse(zip.read_small(*member, kMaxMetadataSize)), zip);
  } catch (const InputError&) {
    return {};  // the wheel's own checks report it
  }
}

// Nothing standard says which C++ ABI a wheel has, but kernmill's own record does.
std::string recorded_flavor(const ZipReader& zip) {
  const ZipMember* member = find_info(zip.members(), "kernmill.json");
  try {
    if (member == nullptr) return {};
    return parse_json(zip.read_small(*member, kMaxMetadataSize), member->name)
        .find("variant")
        .string_or("");
  } catch (const InputError&) {
    return {};  // it then claims nothing
  }
}

// Where an installer puts a file of `name-1.0.data/platlib`, which search paths start from.
void move_to_installed_places(std::vector<Binary>& binaries) {
  for (Binary& binary : binaries) {
    const size_t slash = binary.path.find('/');
    const std::string_view rest = std::string_view(binary.path).substr(slash + 1);
    if (binary.path.substr(0, slash).ends_with(".data") &&
        starts_with_any(rest, {"platlib/", "purelib/"}))
      binary.path = std::string(rest.substr(8));
  }
}

}  // namespace

Artifact open_wheel(const fs::path& path, const fs::path& scratch) {
  const ZipReader zip(path);
  Artifact artifact{.kind = Artifact::Kind::wheel, .path = path, .size = zip.unpacked_size()};
  ArtifactBuilder builder(artifact);
  Strings digests;
  try {
    digests = read_members(zip, scratch, builder);
  } catch (const NoRoom& error) {
    throw Error(error.what(), "free some room there, or point KERNMILL_CACHE at a larger disk");
  }
  move_to_installed_places(artifact.binaries);
  builder.finish();
  check_wheel(path, zip, digests, artifact.findings);
  if (const auto name = WheelName::parse(path.filename().native()))
    artifact.claims = wheel_claims(*name, read_metadata(zip));
  read_flavor_abi(recorded_flavor(zip), artifact.claims);
  return artifact;
}

}  // namespace km
