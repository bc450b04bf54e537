// A place that several machines reach, and that holds files by name.
#pragma once

#include <memory>

#include "base/error.hpp"
#include "base/files.hpp"

namespace km {

// The place works, but will not serve us: asking again is of no use.
class RemoteRefusal : public Error {
 public:
  using Error::Error;
};

// Thread-safe. Every call throws an Error if it fails, and makes no second try.
class Remote {
 public:
  virtual ~Remote() = default;
  // For messages; it holds no secret.
  virtual std::string where() const = 0;
  // False if there is no such file.
  virtual bool get(const std::string& name, const Sink& sink) = 0;
  virtual bool has(const std::string& name) = 0;
  // Readers see the whole file or none of it.
  virtual void put(const std::string& name, std::string_view bytes) = 0;
};

// A call fails after `timeout` seconds without progress. Throws InputError if `dir` is a file.
std::unique_ptr<Remote> open_folder_remote(const fs::path& dir, bool read_only, unsigned timeout);

}  // namespace km
