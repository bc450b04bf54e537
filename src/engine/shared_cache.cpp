#include "engine/shared_cache.hpp"

#include <latch>

#include "base/console.hpp"

namespace km {
namespace {

// A server may answer with anything, without end.
constexpr size_t kLargestRecord = size_t{256} << 20;
constexpr uint64_t kLargestBlob = uint64_t{16} << 30;
// Below this, asking whether a blob is there takes as long as sending it.
constexpr size_t kWorthAsking = size_t{32} << 10;

std::string remote_name(const char* folder, const std::string& digest) {
  return sharded(fs::path(kCacheLayout) / folder, digest);
}

std::string result_id(const std::string& key, const StepResult& result) {
  return sha256(key + join(result.outputs, ""));
}

}  // namespace

SharedCache::SharedCache(StepCache& local, std::unique_ptr<Remote> remote, bool read_only)
    : local_(local),
      remote_(std::move(remote)),
      read_only_(read_only),
      reads_([this](const std::string& cause) {
        console::warning(
            fmt::format("going on without the shared cache {} for now: {}", where(), cause));
      }),
      writes_([this](const std::string& cause) {
        console::warning(fmt::format("the shared cache {} takes no results: {}", where(), cause));
      }) {
  local_.set_blob_source(this);
}

SharedCache::~SharedCache() { local_.set_blob_source(nullptr); }

Record SharedCache::download_record(const std::string& key) {
  std::string bytes;
  const bool found = remote_->get(remote_name("records", key), [&](std::string_view piece) {
    if ((bytes += piece).size() > kLargestRecord) throw Error("it sends a record without end");
  });
  Record record = found ? decode_record(bytes, key) : Record{};
  const std::lock_guard lock(mutex_);
  tally_.downloaded += bytes.size();
  return record;
}

Lookup SharedCache::find(const Step& step, const StepKey& key) {
  Record record;
  reads_.attempt([&] { record = download_record(key.digest); });
  for (const Fields& entry : record.entries) {
    const Strings blobs = decode_entry(entry).blobs();
    const std::lock_guard lock(mutex_);
    promised_.insert(blobs.begin(), blobs.end());
  }
  FootprintChecker checker(local_.blobs(), local_.digests());
  return local_.adopt(record, step, key, checker);
}

void SharedCache::look_up(const Step& step, StepKey key, std::function<void(Lookup)> done) {
  lookups_.push([this, &step, key = std::move(key), done = std::move(done)] {
    Lookup lookup;
    try {
      if (interrupted() == 0) lookup = find(step, key);
    } catch (const std::exception&) {
      // The local disk is at fault. The step will meet that too, and say so.
    }
    {
      const std::lock_guard lock(mutex_);
      ++(lookup.hit ? tally_.hits : tally_.misses);
      if (lookup.hit) offered_.insert(result_id(key.digest, *lookup.hit));
    }
    done(std::move(lookup));
  });
}

// A reader hopes for any blob, so that a record taken in an earlier build needs no request. A
// writer must know, since others rely on what it leaves.
bool SharedCache::promises(const std::string& digest) {
  const std::lock_guard lock(mutex_);
  return !lost_.contains(digest) && (read_only_ || promised_.contains(digest));
}

void SharedCache::download_blob(const std::string& digest) {
  bool whole = false;
  uint64_t size = 0;
  reads_.attempt([&] {
    whole = local_.blobs().receive(digest, [&](const Sink& sink) {
      return remote_->get(remote_name("blobs", digest), [&](std::string_view piece) {
        if ((size += piece.size()) > kLargestBlob) throw Error("it sends a blob without end");
        sink(piece);
      });
    });
  });
  const std::lock_guard lock(mutex_);
  tally_.downloaded += size;
  if (!whole && interrupted() == 0) lost_.insert(digest);
}

void SharedCache::fetch(const Strings& digests) {
  const std::set<std::string> distinct(digests.begin(), digests.end());
  const auto left = std::make_shared<std::latch>(std::ssize(distinct));
  for (const std::string& digest : distinct) {
    downloads_.push([this, left, digest] {
      download_blob(digest);
      left->count_down();
    });
  }
  left->wait();
}

void SharedCache::offer(const std::string& key, const StepResult& result, bool ran) {
  if (read_only_) return;
  std::unique_lock lock(mutex_);
  // One that ran has a new footprint, even if its outputs are those of another.
  if (!offered_.insert(result_id(key, result)).second && !ran) return;
  lock.unlock();
  queue({key, result, ran});
}

void SharedCache::queue(Upload task) {
  uploads_.push([this, task = std::move(task)] {
    if (interrupted() == 0 && writes_.attempt([&] { upload(task); })) return;
    const std::lock_guard lock(mutex_);
    failed_.push_back(task);
  });
}

void SharedCache::put(const std::string& name, std::string_view bytes) {
  remote_->put(name, bytes);
  const std::lock_guard lock(mutex_);
  tally_.uploaded += bytes.size();
}

// False if there is no sound copy here or there.
bool SharedCache::upload_blob(const std::string& digest) {
  std::unique_lock lock(mutex_);
  if (sent_.contains(digest)) return true;
  const bool repair = lost_.contains(digest);
  const bool promised = promised_.contains(digest);
  lock.unlock();
  const auto packed = local_.blobs().packed(digest);
  if (!packed) return promised && !repair;
  const std::string name = remote_name("blobs", digest);
  if (repair || packed->bytes().size() < kWorthAsking || !remote_->has(name)) {
    put(name, packed->bytes());
  }
  lock.lock();
  sent_.insert(digest);
  return true;
}

// Two machines that add to one record at the same moment may lose an entry, which costs a rerun.
void SharedCache::upload(const Upload& task) {
  Record own = local_.record(task.key);
  std::vector<Fields>& entries = own.entries;
  std::erase_if(entries,
                [&](const Fields& entry) { return decode_entry(entry).result != task.result; });
  if (entries.empty()) return;  // it cannot be tracked
  const auto send_blobs = [&](const Fields& entry) {
    return std::ranges::all_of(decode_entry(entry).blobs(),
                               [&](const std::string& blob) { return upload_blob(blob); });
  };
  // The record may be there, and the step have run because a blob was not.
  if (task.ran) send_blobs(entries[0]);

  const std::lock_guard held(
      record_locks_[std::hash<std::string>()(task.key) % record_locks_.size()]);
  Record record = download_record(task.key);
  std::erase_if(entries, [&](const Fields& entry) {
    return contains(record.entries, entry) || !send_blobs(entry);
  });
  if (entries.empty()) return;
  record.key = own.key;
  for (auto entry = entries.rbegin(); entry != entries.rend(); ++entry) record.add(*entry);
  put(remote_name("records", task.key), record.encode());
  const std::lock_guard lock(mutex_);
  ++tally_.stored;
}

void SharedCache::finish() {
  for (size_t before = SIZE_MAX;;) {
    for (size_t left = 0; (left = uploads_.wait_briefly()) > 0;) {
      console::status({fmt::format("uploading {}", count_of(left, "step"))});
    }
    console::status({});
    std::unique_lock lock(mutex_);
    if (failed_.empty() || failed_.size() >= before || interrupted() != 0) return;
    before = failed_.size();
    std::vector<Upload> again = std::exchange(failed_, {});
    lock.unlock();
    writes_.resume();
    for (Upload& task : again) queue(std::move(task));
  }
}

SharedTally SharedCache::tally() const {
  std::unique_lock lock(mutex_);
  SharedTally tally = tally_;
  tally.unstored = failed_.size();
  tally.lost = lost_.size();
  lock.unlock();
  tally.errors = reads_.errors() + writes_.errors();
  tally.last_error = (writes_.errors() > 0 ? writes_ : reads_).last_error();
  return tally;
}

}  // namespace km
