#include "loader/resolver.hpp"

#include "base/process.hpp"
#include "base/utf8.hpp"
#include "formats/kernel_name.hpp"

namespace km::loader {
namespace {

Source open_source(const Request& request) {
  const std::string& name = request.source;
  if (name.empty()) throw InputError("no kernel is named", "name a folder, a wheel or owner/name");
  if (request.version && !request.revision.empty())
    throw InputError("both a version and a revision are given", "give one of them");
  if (!is_repository_id(name) || name.ends_with(".whl")) {
    if (!request.names_a_revision()) return open_path(name);
    throw InputError(
        fmt::format("{} is not a repository, so it has no version or lock", printable(name)),
        "write owner/name, or give a path alone");
  }
  if (const fs::path path = local_override(name); !path.empty()) return open_path(path);
  if (request.names_a_revision()) return open_repository(request);
  // A mistyped path is not sent to the Hub.
  if (is_dir(name) || is_dir(fs::path(name).parent_path())) return open_path(name);
  if (request.or_newest) return open_repository(request);
  throw InputError(name + " is no folder, and a repository needs a version, a revision or a lock",
                   "add an option like version=1");
}

bool is_library_name(const std::string& file) { return file.ends_with(".so"); }

// Of "ops/scale.abi3.so": itself, "scale.abi3.so" or "scale".
bool answers_to(const std::string& file, const std::string& name) {
  const std::string leaf = fs::path(file).filename();
  return file == name || leaf == name || leaf.substr(0, leaf.find('.')) == name;
}

Strings library_files(const Request& request, const Resolution& found) {
  Strings all = found.contents->files;
  std::erase_if(all, std::not_fn(is_library_name));
  const std::string& name = request.library.empty() ? found.metadata.id : request.library;
  Strings named = all;
  std::erase_if(named, [&](const std::string& file) { return !answers_to(file, name); });
  if (named.empty() && !request.library.empty()) {
    throw Misfit(fmt::format("has no library {}, but {}", printable(request.library),
                             all.empty() ? "none at all" : join(all, ", ")));
  }
  return named.empty() ? all : named;
}

void check_libraries(const Request& request, const System& system, Resolution& found) try {
  const Strings files = library_files(request, found);
  for (const std::string& file : files) {
    const MappedFile mapped(found.contents->dir / file);
    Library library = describe_library(mapped.bytes(), file);
    // The rest of a wheel's libraries are there to be needed by these.
    if (files.size() > 1 && !library.torch && !library.tvm_ffi) continue;
    check_library(library, system);
    if (request.check_arch) check_device_code(mapped.bytes(), file, system);
    found.libraries.push_back(std::move(library));
  }
  if (found.libraries.empty() && !system.policy.in_python) throw Misfit("has no library to load");
} catch (const Misfit&) {
  throw;
} catch (const Error& error) {
  throw Misfit(fmt::format("has a library that cannot be read: {}", error.what()));
}

void expect_digests(const Request& request, const Source& source, const Candidate& candidate,
                    const KernelMetadata& metadata) {
  if (metadata.digests || candidate.claims.is_wheel() || !request.require_digests) return;
  throw Failure(
      KERNMILL_UNVERIFIED,
      fmt::format("{} of {} has no digests, and they are required", candidate.name, source.title),
      "build it with a current builder");
}

Resolution finish(const Request& request, const Source& source, Resolution found) {
  if (!found.contents) return found;
  source.on_installed();
  if (!found.contents->had_digests) {
    request.on_warning(
        fmt::format("{} of {} has no digests to verify it by", found.variant, source.title));
  }
  return found;
}

[[noreturn]] void none_fits(const Source& source, const System& system,
                            std::vector<Rejection> rejections) {
  std::string message = fmt::format("no variant of {} fits {}:", source.title, system.str());
  if (rejections.empty()) message = source.title + " has no variant";
  for (const auto& [variant, reason] : rejections)
    message += fmt::format("\n  {} {}", printable(variant), printable(reason, 1000));
  const bool has_cpu = std::ranges::any_of(
      source.candidates, [](const Candidate& one) { return one.claims.backend == "cpu"; });
  throw Failure(KERNMILL_NO_VARIANT, message,
                has_cpu && system.wanted_backend != "cpu" && !system.or_cpu
                    ? "build one for this system, or ask for the cpu backend"
                    : "build one for this system, or use another version",
                std::move(rejections));
}

void keep_only(const std::string& name, Source& source) {
  Strings names;
  for (const Candidate& candidate : source.candidates) names.push_back(candidate.name);
  std::erase_if(source.candidates, [&](const Candidate& one) { return one.name != name; });
  if (source.candidates.empty() && !source.look_further) {
    throw Failure(KERNMILL_NOT_FOUND,
                  fmt::format("{} has no variant {}", source.title, printable(name)),
                  suggest(name, names));
  }
  for (Candidate& candidate : source.candidates) candidate.sole = true;
}

Resolution choose(const Request& request, const System& system, const ResolveOptions& options,
                  Source source) {
  if (!request.variant.empty()) keep_only(request.variant, source);
  sort_candidates(source.candidates, system);
  std::optional<Resolution> chosen;
  std::vector<Rejection> others;
  for (const Candidate& candidate : source.candidates) {
    try {
      check_name(candidate, system);
      if (chosen) throw Misfit("is a later choice");
      Resolution found{candidate.name, source.commit, candidate.metadata()};
      if (request.check_arch) require_fit({.archs = found.metadata.archs}, system);
      expect_digests(request, source, candidate, found.metadata);
      if (options.download || !candidate.needs_download()) {
        found.contents = candidate.install(found.metadata);
        check_libraries(request, system, found);
      }
      options.accept(found);
      chosen = std::move(found);
    } catch (const Misfit& misfit) {
      others.push_back({candidate.name, misfit.what()});
    }
  }
  if (!chosen && source.look_further)
    return choose(request, system, options, source.look_further());
  if (!chosen) none_fits(source, system, std::move(others));
  chosen->others = std::move(others);
  return finish(request, source, std::move(*chosen));
}

}  // namespace

fs::path local_override(const std::string& repository) {
  fs::path path;
  for (const std::string& entry : split(get_env("LOCAL_KERNELS"), ":")) {
    const size_t equals = entry.find('=');
    if (equals == std::string::npos || equals + 1 == entry.size()) {
      throw InputError(
          fmt::format("LOCAL_KERNELS has \"{}\", which names no path", printable(entry)),
          "write it as owner/a=/path/a:owner/b=/path/b");
    }
    if (entry.substr(0, equals) == repository) path = entry.substr(equals + 1);
  }
  return path;
}

Resolution resolve(const Request& request, const System& system, const ResolveOptions& options) {
  return choose(request, system, options, open_source(request));
}

std::vector<Resolution> fetch_every_variant(const Request& request) {
  Source source = open_source(request);
  if (source.look_further) source = source.look_further();
  if (source.candidates.empty())
    throw Failure(KERNMILL_NO_VARIANT, source.title + " has no variant");
  std::vector<Resolution> all;
  for (const Candidate& candidate : source.candidates) {
    try {
      Resolution found{candidate.name, source.commit, candidate.metadata()};
      expect_digests(request, source, candidate, found.metadata);
      found.contents = candidate.install(found.metadata);
      all.push_back(finish(request, source, std::move(found)));
    } catch (const Misfit& misfit) {
      throw Failure(KERNMILL_NOT_FOUND,
                    fmt::format("{} of {} {}", candidate.name, source.title, misfit.what()));
    }
  }
  return all;
}

}  // namespace km::loader
