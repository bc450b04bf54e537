// A second step cache, behind the local one, that other machines use too. It has the same layout.
//
// A hit brings only the record. A blob is downloaded when a step or the output needs it, and is
// checked against its digest; so a build that finds every step fetches little but its libraries.
// Results are uploaded in the background, each record after its blobs.
//
// Nothing here fails a build. A record that cannot be had is a miss, and a blob that cannot be had
// is lost, like one evicted from the local cache: the scheduler makes it again.
#pragma once

#include <array>
#include <set>

#include "engine/breaker.hpp"
#include "engine/remote.hpp"
#include "engine/step_cache.hpp"
#include "engine/work_queue.hpp"

namespace km {

struct SharedTally {
  size_t hits = 0;
  size_t misses = 0;
  size_t stored = 0;
  size_t unstored = 0;  // results that could not be uploaded
  size_t lost = 0;      // blobs that were missing, damaged or out of reach
  size_t errors = 0;
  uint64_t downloaded = 0;
  uint64_t uploaded = 0;
  std::string last_error;
};

class SharedCache : public BlobSource {
 public:
  // From here on `local` takes missing blobs from this.
  SharedCache(StepCache& local, std::unique_ptr<Remote> remote, bool read_only);
  ~SharedCache() override;

  // Calls `done` on another thread. A hit has then been entered in the local cache.
  void look_up(const Step& step, StepKey key, std::function<void(Lookup)> done);
  // Uploads a result that the local cache has under `key`, unless it is there already.
  void offer(const std::string& key, const StepResult& result, bool ran);
  // Waits for the uploads, and gives those that failed another chance.
  void finish();

  bool promises(const std::string& digest) override;
  void fetch(const Strings& digests) override;

  std::string where() const { return remote_->where(); }
  bool read_only() const { return read_only_; }
  SharedTally tally() const;

 private:
  struct Upload {
    std::string key;
    StepResult result;
    bool ran = false;
  };

  Record download_record(const std::string& key);
  Lookup find(const Step& step, const StepKey& key);
  void download_blob(const std::string& digest);
  void queue(Upload task);
  void upload(const Upload& task);
  bool upload_blob(const std::string& digest);
  void put(const std::string& name, std::string_view bytes);

  StepCache& local_;
  std::unique_ptr<Remote> remote_;
  bool read_only_;
  // Apart, since a server that is full or refuses writes may still serve.
  Breaker reads_;
  Breaker writes_;

  mutable std::mutex mutex_;
  std::set<std::string> promised_;  // blobs that a shared record names
  std::set<std::string> lost_;
  std::set<std::string> sent_;
  std::set<std::string> offered_;
  std::vector<Upload> failed_;
  SharedTally tally_;
  // A record is read, added to and written back.
  std::array<std::mutex, 64> record_locks_;

  WorkQueue downloads_{16};
  WorkQueue lookups_{16};
  WorkQueue uploads_{8};
};

}  // namespace km
